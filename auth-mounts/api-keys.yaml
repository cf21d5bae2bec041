# One login for each of OpenClaw's other providers.
per_provider: true
providers: [
  alibaba, amazon-bedrock, arcee, azure-speech, brave, byteplus, byteplus-plan, cerebras, chutes,
  cloudflare-ai-gateway, cohere, comfy, deepgram, deepinfra, deepseek, elevenlabs, exa, fal, firecrawl,
  fireworks, github-copilot, gmi, google-vertex, gradium, groq, huggingface, inworld, kilocode, kimi,
  kimi-coding, litellm, lmstudio, microsoft-foundry, mistral, moonshot, novita, nvidia, ollama,
  ollama-cloud, opencode-go, openrouter, parallel, perplexity, pixverse, qianfan, qwen,
  qwen-oauth, runway, senseaudio, sglang, stepfun, stepfun-plan, synthetic, tavily, tencent-tokenhub,
  together, venice, vercel-ai-gateway, vllm, volcengine, volcengine-plan, volcengine-tts, voyage, vydra,
  xai, xiaomi, xiaomi-token-plan, zai,
  ]
env: ["{PROVIDER}_API_KEY", "{PROVIDER}_API_KEYS", "{PROVIDER}_API_KEY_*", "OPENCLAW_LIVE_{PROVIDER}_KEY"]
# Servers that you run yourself.
keyless: [lmstudio, ollama, sglang, vllm]
provider_env:
  alibaba: [MODELSTUDIO_API_KEY, DASHSCOPE_API_KEY, QWEN_API_KEY]
  amazon-bedrock: [AWS_BEARER_TOKEN_BEDROCK]
  arcee: [ARCEEAI_API_KEY]
  azure-speech: [AZURE_SPEECH_KEY, SPEECH_KEY]
  byteplus-plan: [BYTEPLUS_API_KEY]
  chutes: [CHUTES_API_KEY, CHUTES_OAUTH_TOKEN]
  comfy: [COMFY_API_KEY, COMFY_CLOUD_API_KEY]
  elevenlabs: [ELEVENLABS_API_KEY, XI_API_KEY]
  fal: [FAL_KEY]
  # OpenClaw also reads GH_TOKEN and GITHUB_TOKEN, which open far more than Copilot.
  github-copilot: [COPILOT_GITHUB_TOKEN]
  google-vertex: [GOOGLE_CLOUD_API_KEY]
  huggingface: [HUGGINGFACE_HUB_TOKEN, HF_TOKEN]
  kimi: [KIMI_API_KEY, KIMICODE_API_KEY]
  kimi-coding: [KIMI_API_KEY, KIMICODE_API_KEY]
  lmstudio: [LM_API_TOKEN]
  microsoft-foundry: [AZURE_OPENAI_API_KEY]
  moonshot: [MOONSHOT_API_KEY, KIMI_API_KEY]
  ollama-cloud: [OLLAMA_API_KEY]
  opencode-go: [OPENCODE_API_KEY, OPENCODE_ZEN_API_KEY]
  perplexity: [PERPLEXITY_API_KEY, OPENROUTER_API_KEY]
  qwen: [QWEN_API_KEY, MODELSTUDIO_API_KEY, DASHSCOPE_API_KEY]
  qwen-oauth: [QWEN_API_KEY]
  runway: [RUNWAYML_API_SECRET]
  stepfun-plan: [STEPFUN_API_KEY]
  tencent-tokenhub: [TOKENHUB_API_KEY]
  vercel-ai-gateway: [AI_GATEWAY_API_KEY]
  volcengine: [VOLCANO_ENGINE_API_KEY]
  volcengine-plan: [VOLCANO_ENGINE_API_KEY]
  volcengine-tts: [VOLCENGINE_TTS_API_KEY, VOLCENGINE_TTS_TOKEN, BYTEPLUS_SEED_SPEECH_API_KEY]
  zai: [ZAI_API_KEY, Z_AI_API_KEY]
