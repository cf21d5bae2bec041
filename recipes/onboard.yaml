description: The setup wizard on a terminal, and onboarding by flags
extends: _probe
network: none
run: node /ocdock/probes/onboard.ts
timeout: 30m
