description: Every command of a paired Android phone, through your gateway
extends: _live-suite
auth: [android]
pass_env: ['OPENCLAW_ANDROID_NODE_*', OPENCLAW_ANDROID_GATEWAY_URL, OPENCLAW_ALLOW_INSECURE_PRIVATE_WS]
run: |
  [ -n "${OPENCLAW_ANDROID_GATEWAY_URL:-}" ] ||
    { echo "set OPENCLAW_ANDROID_GATEWAY_URL to an address of your gateway that a container can reach"; exit 77; }
  node /ocdock/probes/in-checkout.ts android:test:integration --reporter=verbose "$@"
# The file also holds tests that need no phone.
output: { proof: ['✓.* command: ', '✓.* covers every advertised'] }
