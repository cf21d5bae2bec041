description: A conversation is bound to a real ACP agent, which answers its next messages
extends: _live
matrix:
  agent:
    - { name: claude, provider: claude-cli }
    - { name: codex, provider: codex-cli }
    - { name: gemini, provider: google-gemini-cli }
select:
  agent: ${{ env.OPENCLAW_LIVE_ACP_BIND_AGENTS || env.OPENCLAW_LIVE_ACP_BIND_AGENT }}
auth: ['${{ matrix.agent.provider }}']
tools: { /opt/agent-clis: agent-clis }
pass_env: ['OPENCLAW_LIVE_ACP_BIND_*']
run: node /ocdock/probes/acp-bind/checkout.ts "$@"
release:
  tools: { /opt/acp-plugin: acp-plugin }
  run: node /ocdock/probes/acp-bind/release.ts
