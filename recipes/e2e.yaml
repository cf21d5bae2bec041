description: The checkout's end-to-end tests
extends: _suite
pass_env: [OPENCLAW_E2E_WORKERS, OPENCLAW_E2E_VERBOSE]
run: node /ocdock/probes/in-checkout.ts pnpm test:e2e "$@"
