# A lane that runs a probe: `run: node /ocdock/probes/NAME.ts`.
image: live
user: node
files: [probes]
tools: { /ocdock/node_modules: probe-deps }
env:
  # OpenClaw loads thousands of modules, and with more room for new objects it collects less often.
  NODE_OPTIONS: --disable-warning=ExperimentalWarning --max-semi-space-size=64
# OpenClaw keeps a core busy, and its own time limits fail a job that gets less.
cores: 1
junit: /tmp/probe-steps.xml
timeout: 15m
output:
  proof: ['^probe passed: ']
  fail: ['^probe failed: (?<reason>.+)']
  note: ['^(ok|skipped|note): ']
release:
  # A packaged OpenClaw keeps its compiled code; a source tree keeps none.
  cache: { compiled: /tmp/node-compile-cache }
  env:
    # By itself it does so only for its main thread, and a gateway starts some twenty others.
    NODE_COMPILE_CACHE: /tmp/node-compile-cache/${{ release }}
    # It would otherwise start Node a second time, to choose the folder.
    OPENCLAW_PACKAGED_COMPILE_CACHE_RESPAWNED: '1'
