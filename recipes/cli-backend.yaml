description: Gateway turns through a real agent CLI, with text, resume, an image and an MCP call
extends: _live
matrix:
  cli:
    - { name: claude, provider: claude-cli }
    - { name: codex, provider: codex-cli }
    - { name: gemini, provider: google-gemini-cli }
auth: ['${{ matrix.cli.provider }}']
tools: { /opt/agent-clis: agent-clis }
pass_env:
  - OPENCLAW_LIVE_CLI_BACKEND_*
  - OPENCLAW_DOCKER_CLI_BACKEND_PROVIDER
  - GOOGLE_CLOUD_PROJECT
  - GOOGLE_CLOUD_PROJECT_ID
  - GOOGLE_CLOUD_LOCATION
run: node /ocdock/probes/cli-backend/checkout.ts "$@"
release:
  run: node /ocdock/probes/cli-backend/release.ts
