description: Doctor moves the gateway's service from one installation to another
extends: _probe
network: none
run: node /ocdock/probes/doctor-switch.ts
