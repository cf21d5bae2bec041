description: An agent calls a stdio MCP server's tool, deny lists hold, and the server ends after a cron run
extends: [_probe, _scripted]
manual: true
cores: 1
checkout: false
run: node /ocdock/probes/mcp-tools.ts
