description: A plugin from a local npm registry is installed, disabled, upgraded, downgraded and removed
extends: _probe
manual: true
cores: 1
checkout: false
network: none
run: node /ocdock/probes/plugin-lifecycle.ts
