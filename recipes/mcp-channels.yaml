description: A channel's conversation, events and sending through `openclaw mcp serve`
extends: _probe
network: none
# The model only fills the transcript here, so a scripted one serves with or without --mock.
env: { MOCK_PROVIDER_URL: 'http://127.0.0.1:4010' }
run: |
  node /ocdock/probes/mock/server.ts >/dev/null &
  exec node /ocdock/probes/mcp-channels.ts
