description: Deepgram transcribes a sample
extends: _live-suite
auth: [deepgram]
env: { DEEPGRAM_LIVE_TEST: '1' }
pass_env: [DEEPGRAM_MODEL, DEEPGRAM_BASE_URL, DEEPGRAM_SAMPLE_URL]
run: node /ocdock/probes/in-checkout.ts test:live extensions/deepgram/audio.live.test.ts "$@"
