description: The agent CLIs and OpenClaw accept the staged logins, with no way out to a provider
extends: _probe
manual: true
matrix:
  login:
    - { name: claude, auth: claude, clis: agent-clis }
    - { name: codex, auth: codex, clis: agent-clis }
    - { name: gemini, auth: gemini-cli, clis: agent-clis }
    - { name: droid, auth: droid, clis: acp-agents }
    - { name: opencode, auth: opencode-cli, clis: acp-agents }
    - { name: openclaw, auth: openclaw, clis: '' }
auth: ['${{ matrix.login.auth }}']
checkout: false
network: none
tools: { /opt/agent-clis: '${{ matrix.login.clis }}' }
pass_env: [GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_PROJECT_ID, GOOGLE_CLOUD_LOCATION]
timeout: 5m
run: node /ocdock/probes/logins.ts
