# For a lane in which the model only plays along: the scripted provider, with or without --mock.
network: none
env:
  MOCK_PROVIDER_URL: http://provider:4010
services:
  provider:
    image: probe-deps
    user: node
    files: [probes]
    command: node /ocdock/probes/mock/server.ts
    ready: { tcp: 4010, timeout: 2m }
