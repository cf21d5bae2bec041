description: Reset and uninstall remove what they name
extends: _probe
network: none
run: node /ocdock/probes/cleanup.ts
