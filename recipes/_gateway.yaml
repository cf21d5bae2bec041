# A gateway in a container of its own, set up as `_probe` sets up a job. A lane adds its `command`.
random: [OPENCLAW_GATEWAY_TOKEN]
services:
  gateway:
    image: live
    user: node
    files: [probes]
    tools: { /ocdock/node_modules: probe-deps }
    env:
      # Compiled code is kept apart for each set of V8 flags, so these are the jobs' own.
      NODE_OPTIONS: --disable-warning=ExperimentalWarning --max-semi-space-size=64
release:
  services:
    gateway:
      cache: { compiled: /tmp/node-compile-cache }
      env:
        NODE_COMPILE_CACHE: /tmp/node-compile-cache/${{ release }}
        OPENCLAW_PACKAGED_COMPILE_CACHE_RESPAWNED: '1'
