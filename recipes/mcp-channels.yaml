description: A channel's conversation, events and sending through `openclaw mcp serve`
extends: [_probe, _scripted]
run: node /ocdock/probes/mcp-channels.ts
