description: The checkout's build, checks and unit tests
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist sh -ec 'pnpm build; pnpm check; pnpm test'
