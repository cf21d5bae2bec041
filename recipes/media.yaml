description: Image, music and video generation with real providers
extends: _live-suite
matrix:
  kind:
    - { name: image, providers: 'deepinfra,fal,google,minimax,openai,openrouter,vydra,xai' }
    - { name: music, providers: 'fal,google,minimax,openrouter' }
    - { name: video, providers: 'alibaba,byteplus,deepinfra,fal,google,minimax,openai,openrouter,qwen,runway,together,vydra,xai' }
auth: { any: '${{ matrix.kind.providers }}', optional: [openclaw] }
pass_env: ['OPENCLAW_LIVE_IMAGE_GENERATION_*', 'OPENCLAW_LIVE_MUSIC_GENERATION_*', 'OPENCLAW_LIVE_VIDEO_GENERATION_*']
run: node /ocdock/probes/in-checkout.ts test:live:media "$MATRIX_KIND" "$@"
timeout: 1h
output:
  # The tests pass with `attempted=none`. A provider that made something is followed by `:`.
  proof: ['\[live:[a-z]+-generation\] attempted=[^ ]+:']
  note: ['\[live:[a-z]+-generation\] attempted=', '\[live:media\] skip']
