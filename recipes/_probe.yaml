# A lane that runs a probe: `run: node /ocdock/probes/NAME.ts`.
image: live
user: node
files: [probes]
tools: { /ocdock/node_modules: probe-deps }
env:
  NODE_OPTIONS: --disable-warning=ExperimentalWarning
junit: /tmp/probe-steps.xml
timeout: 15m
output:
  proof: ['^probe passed: ']
  fail: ['^probe failed: (?<reason>.+)']
  note: ['^(ok|skipped|note): ']
