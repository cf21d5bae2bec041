description: A gateway in one container accepts the right token from another, and refuses a wrong one
extends: _probe
checkout: false
network: none
random: [OPENCLAW_GATEWAY_TOKEN]
env:
  GATEWAY_URL: ws://gateway:18789
services:
  gateway:
    image: live
    user: node
    files: [probes]
    tools: { /ocdock/node_modules: probe-deps }
    command: node /ocdock/probes/gateway-network/gateway.ts
    ready: { log: '^the gateway is ready$', timeout: 10m }
run: node /ocdock/probes/gateway-network/client.ts
timeout: 10m
