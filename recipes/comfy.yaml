description: The ComfyUI workflows in your OpenClaw config run
extends: _live-suite
auth: { optional: [comfy, openclaw] }
env: { COMFY_LIVE_TEST: '1' }
run: |
  grep -qs comfy ~/.openclaw/openclaw.json || { echo "your OpenClaw config names no comfy workflow"; exit 77; }
  node /ocdock/probes/in-checkout.ts test:live extensions/comfy/comfy.live.test.ts --reporter=verbose "$@"
# The file also holds a test that needs no workflow.
output: { proof: ['✓.* runs an? (image|music|video) workflow'] }
