# A key for OpenCode Zen. What the `opencode` program has saved is the `opencode-cli` login.
providers: [opencode-cli]
env:
  - OPENCODE_API_KEY
  - OPENCODE_API_KEYS
  - OPENCODE_API_KEY_*
  - OPENCODE_ZEN_API_KEY
  - OPENCLAW_LIVE_OPENCODE_KEY
