description: A gateway in one container accepts the right token from another, and refuses a wrong one
extends: [_probe, _gateway]
checkout: false
network: none
env:
  GATEWAY_URL: ws://gateway:18789
services:
  gateway:
    command: node /ocdock/probes/gateway-network/gateway.ts
    ready: { log: '^the gateway is ready$', timeout: 10m }
run: node /ocdock/probes/gateway-network/client.ts
timeout: 10m
