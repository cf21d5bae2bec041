description: A BytePlus coding model answers
extends: _live-suite
auth: [byteplus]
env: { BYTEPLUS_LIVE_TEST: '1' }
pass_env: [BYTEPLUS_CODING_MODEL]
# `test:live` takes only files named *.live.test.ts.
run: node /ocdock/probes/in-checkout.ts test extensions/byteplus/live.test.ts "$@"
