description: The agent CLIs and OpenClaw accept the staged logins, with no way out to a provider
extends: _probe
manual: true
matrix:
  login: [claude, codex, gemini]
auth: ['${{ matrix.login }}']
checkout: false
network: none
tools: { /opt/agent-clis: agent-clis }
timeout: 5m
run: node /ocdock/probes/logins.ts
