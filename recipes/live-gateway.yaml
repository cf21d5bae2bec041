description: Each selected model replies, uses tools and reads an image through a gateway's agent
extends: _live
matrix:
  preset:
    - { name: default, provider: '', model: '', state: openclaw }
    - { name: claude, manual: true, provider: claude-cli, model: claude-cli/claude-sonnet-4-6, state: '' }
    - { name: codex, manual: true, provider: codex-cli, model: codex-cli/gpt-5.4, state: '' }
    - { name: gemini, manual: true, provider: google-gemini-cli, model: google-gemini-cli/gemini-3.1-pro-preview, state: '' }
auth:
  any: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_GATEWAY_PROVIDERS || 'all' }}
  optional: ['${{ matrix.preset.state }}']
  # OpenClaw can call OpenAI's models with a Codex subscription.
  alternatives: { openai: [codex] }
env:
  OPENCLAW_LIVE_GATEWAY_MODELS: ${{ matrix.preset.model || env.OPENCLAW_LIVE_GATEWAY_MODELS || 'modern' }}
  OPENCLAW_LIVE_GATEWAY_PROVIDERS: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_GATEWAY_PROVIDERS }}
  OPENCLAW_LIVE_GATEWAY_SMOKE: '1'
  OPENCLAW_LIVE_GATEWAY_MAX_MODELS: '8'
  OPENCLAW_LIVE_GATEWAY_STEP_TIMEOUT_MS: '45000'
  OPENCLAW_LIVE_GATEWAY_MODEL_TIMEOUT_MS: '90000'
pass_env:
  - OPENCLAW_LIVE_GATEWAY_SMOKE
  - OPENCLAW_LIVE_GATEWAY_MAX_MODELS
  - OPENCLAW_LIVE_GATEWAY_THINKING
  - OPENCLAW_LIVE_GATEWAY_SETUP_TIMEOUT_MS
  - OPENCLAW_LIVE_GATEWAY_STEP_TIMEOUT_MS
  - OPENCLAW_LIVE_GATEWAY_MODEL_TIMEOUT_MS
  - OPENCLAW_LIVE_GATEWAY_HEARTBEAT_MS
  - OPENCLAW_LIVE_GATEWAY_ZAI_FALLBACK
run: node /ocdock/probes/models/vitest.ts live-gateway "$@"
release:
  run: node /ocdock/probes/live-gateway.ts
mock:
  auth:
    any: ${{ matrix.preset.provider || env.OPENCLAW_LIVE_GATEWAY_PROVIDERS || 'anthropic,openai,google' }}
    alternatives: null
  env:
    # Every step, and time for a busy machine.
    OPENCLAW_LIVE_GATEWAY_SMOKE: '0'
    OPENCLAW_LIVE_GATEWAY_SETUP_TIMEOUT_MS: '600000'
    OPENCLAW_LIVE_GATEWAY_STEP_TIMEOUT_MS: '300000'
    OPENCLAW_LIVE_GATEWAY_MODEL_TIMEOUT_MS: '600000'
