# One of the checkout's own suites, on a clean Linux: `run: node /ocdock/probes/in-checkout.ts SCRIPT`.
extends: _probe
manual: true
pass_env: [OPENCLAW_VITEST_MAX_WORKERS]
junit: null
timeout: 2h
output:
  # Vitest also exits 0 when it finds no test, or skips them all.
  proof: ['Tests .*[1-9][0-9]* passed']
  note: ['Tests .*[0-9] (passed|failed|skipped)']
release:
  image: probe-deps
  auth: null
  run: echo "a release has no tests; run this suite on a checkout"; exit 77
