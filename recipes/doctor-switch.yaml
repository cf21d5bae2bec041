description: Doctor moves the gateway's service from one installation to another
extends: _probe
network: none
run: node /ocdock/probes/doctor-switch.ts
release:
  # Each run has its copy in a new folder, which would add to the cache for good.
  cache: null
