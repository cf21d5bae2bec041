description: The checkout's npm package, by its own packing script
extends: _probe
manual: true
cores: 1
network: none
pass_env: [OCDOCK_PACKAGE_BUILD]
run: node /ocdock/probes/package.ts
artifacts: [.artifacts/package/*.tgz]
timeout: 1h
release:
  image: probe-deps
  artifacts: null
  run: echo "a release is a package already; run this on a checkout"; exit 77
