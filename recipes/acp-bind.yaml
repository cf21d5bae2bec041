description: A conversation is bound to a real ACP agent, which answers its next messages
extends: _live
matrix:
  agent:
    - { name: claude, provider: claude-cli }
    - { name: codex, provider: codex-cli }
    - { name: gemini, provider: google-gemini-cli }
    - { name: droid, manual: true, provider: droid, clis: acp-agents }
    - { name: opencode, manual: true, provider: opencode-cli, clis: acp-agents }
select:
  agent: ${{ env.OPENCLAW_LIVE_ACP_BIND_AGENTS || env.OPENCLAW_LIVE_ACP_BIND_AGENT }}
auth: ['${{ matrix.agent.provider }}']
tools: { /opt/agent-clis: "${{ matrix.agent.clis || 'agent-clis' }}" }
pass_env: ['OPENCLAW_LIVE_ACP_BIND_*', GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_PROJECT_ID, GOOGLE_CLOUD_LOCATION]
run: node /ocdock/probes/acp-bind/checkout.ts "$@"
release:
  tools: { /opt/acp-plugin: acp-plugin }
  run: node /ocdock/probes/acp-bind/release.ts
mock:
  env:
    # Time for a busy machine.
    OPENCLAW_LIVE_ACP_BIND_REQUEST_TIMEOUT_MS: '300000'
