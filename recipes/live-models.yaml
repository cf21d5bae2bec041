description: Each selected model answers through OpenClaw's provider layer
extends: _live
matrix:
  preset:
    - { name: default, provider: '', model: '', state: openclaw }
    - { name: claude, manual: true, provider: claude-cli, model: claude-cli/claude-sonnet-4-6, state: '' }
    - { name: codex, manual: true, provider: codex-cli, model: codex-cli/gpt-5.4, state: '' }
    - { name: gemini, manual: true, provider: google-gemini-cli, model: google-gemini-cli/gemini-3.1-pro-preview, state: '' }
auth:
  any: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_PROVIDERS || 'all' }}
  optional: ['${{ matrix.preset.state }}']
  # OpenClaw can call OpenAI's models with a Codex subscription.
  alternatives: { openai: [codex] }
env:
  OPENCLAW_LIVE_MODELS: ${{ matrix.preset.model || env.OPENCLAW_LIVE_MODELS || 'modern' }}
  OPENCLAW_LIVE_PROVIDERS: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_PROVIDERS }}
  OPENCLAW_LIVE_MAX_MODELS: '12'
pass_env:
  - OPENCLAW_LIVE_MAX_MODELS
  - OPENCLAW_LIVE_MODEL_*
  - OPENCLAW_LIVE_MODELS_JSON_TIMEOUT_MS
  - OPENCLAW_LIVE_TEST_TIMEOUT_MS
  - OPENCLAW_LIVE_HEARTBEAT_MS
  - OPENCLAW_LIVE_SETUP_TIMEOUT_MS
run: node /ocdock/probes/models/vitest.ts live-models "$@"
timeout: 20m
release:
  run: node /ocdock/probes/live-models.ts
mock:
  auth:
    any: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_PROVIDERS || 'anthropic,openai,google' }}
    alternatives: null
  env:
    # Time for a busy machine.
    OPENCLAW_LIVE_SETUP_TIMEOUT_MS: '300000'
    OPENCLAW_LIVE_MODEL_TIMEOUT_MS: '120000'
