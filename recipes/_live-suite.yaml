# A suite that calls a real service.
extends: _suite
env: { OPENCLAW_LIVE_TEST: '1' }
pass_env: [OPENCLAW_LIVE_TEST_QUIET, OPENCLAW_LIVE_REQUIRE_PROFILE_KEYS]
timeout: 30m
mock:
  image: probe-deps
  auth: null
  run: echo "this suite needs its real service; run it without --mock"; exit 77
