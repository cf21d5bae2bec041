# A lane that installs the release itself: `release: { run: node /ocdock/probes/NAME.ts }`.
extends: [_probe, _scripted]
manual: true
cores: 1
image: probe-deps
checkout: false
run: echo "this lane installs a package; pass --packed or --release"; exit 77
timeout: 30m
release:
  image: package
  # A user's installation chooses the folder for its compiled code itself.
  env: { NODE_COMPILE_CACHE: null, OPENCLAW_PACKAGED_COMPILE_CACHE_RESPAWNED: null }
