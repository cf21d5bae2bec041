description: The checkout's end-to-end tests
extends: _suite
pass_env: [OPENCLAW_E2E_WORKERS, OPENCLAW_E2E_VERBOSE]
# Where there is a `test:e2e:gateway`, `test:e2e` adds a suite that needs a browser, and gives it all arguments.
run: node /ocdock/probes/in-checkout.ts 'test:e2e:gateway|test:e2e' "$@"
