# A lane that calls models: the checkout's own Vitest file, or a probe under --release.
extends: [_probe, _mock]
env:
  OPENCLAW_LIVE_TEST: '1'
  OPENCLAW_SKIP_CHANNELS: '1'
pass_env:
  - OPENCLAW_LIVE_TEST_QUIET
  - OPENCLAW_LIVE_USE_REAL_HOME
  - OPENCLAW_LIVE_REQUIRE_PROFILE_KEYS
cache: { vitest: /var/cache/vitest }
timeout: 25m
release:
  cache: { vitest: null }
