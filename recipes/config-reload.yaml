description: A running gateway takes a changed config, and survives a bad one
extends: [_probe, _scripted]
manual: true
cores: 1
checkout: false
run: node /ocdock/probes/config-reload.ts
