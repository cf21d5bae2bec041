description: A real Open WebUI signs in, lists OpenClaw's models and chats through its gateway
extends: [_probe, _mock, _gateway]
image: probe-deps
tools: null
checkout: false
random: [OPENCLAW_GATEWAY_TOKEN, WEBUI_SECRET_KEY, WEBUI_ADMIN_PASSWORD]
env:
  WEBUI_URL: http://webui:${{ env.OPENCLAW_OPENWEBUI_PORT || '8080' }}
  WEBUI_ADMIN_EMAIL: ${{ env.OPENCLAW_OPENWEBUI_ADMIN_EMAIL || 'openwebui-e2e@example.com' }}
  OPENCLAW_OPENWEBUI_MODEL: ${{ env.OPENCLAW_OPENWEBUI_MODEL || 'openai/gpt-4.1-mini' }}
pass_env: [OPENCLAW_OPENWEBUI_PROMPT, OPENCLAW_OPENWEBUI_ADMIN_PASSWORD]
run: node /ocdock/probes/openwebui/chat.ts
services:
  gateway:
    auth: [openai]
    env:
      OPENCLAW_OPENWEBUI_MODEL: ${{ env.OPENCLAW_OPENWEBUI_MODEL || 'openai/gpt-4.1-mini' }}
      OPENCLAW_OPENWEBUI_GATEWAY_PORT: ${{ env.OPENCLAW_OPENWEBUI_GATEWAY_PORT || '18789' }}
    pass_env: [OPENAI_BASE_URL]
    command: node /ocdock/probes/openwebui/gateway.ts
    ready:
      http: http://127.0.0.1:${{ env.OPENCLAW_OPENWEBUI_GATEWAY_PORT || '18789' }}/v1/models
      headers: { Authorization: Bearer $OPENCLAW_GATEWAY_TOKEN }
      timeout: 10m
  webui:
    image: ${{ env.OPENWEBUI_IMAGE || 'ghcr.io/open-webui/open-webui:v0.8.10' }}
    env:
      PORT: ${{ env.OPENCLAW_OPENWEBUI_PORT || '8080' }}
      OPENAI_API_BASE_URLS: http://gateway:${{ env.OPENCLAW_OPENWEBUI_GATEWAY_PORT || '18789' }}/v1
      WEBUI_ADMIN_EMAIL: ${{ env.OPENCLAW_OPENWEBUI_ADMIN_EMAIL || 'openwebui-e2e@example.com' }}
      WEBUI_ADMIN_NAME: Admin
      DEFAULT_MODELS: openclaw/default
      ENV: prod
      OFFLINE_MODE: 'True'
      ENABLE_OPENAI_API: 'True'
      ENABLE_OLLAMA_API: 'False'
      ENABLE_SIGNUP: 'False'
      ENABLE_PERSISTENT_CONFIG: 'False'
      ENABLE_VERSION_UPDATE_CHECK: 'False'
      RAG_EMBEDDING_MODEL_AUTO_UPDATE: 'False'
      RAG_RERANKING_MODEL_AUTO_UPDATE: 'False'
    pass_env: [OPENCLAW_OPENWEBUI_ADMIN_PASSWORD]
    run: |
      export OPENAI_API_KEY="$OPENCLAW_GATEWAY_TOKEN" OPENAI_API_KEYS="$OPENCLAW_GATEWAY_TOKEN"
      export WEBUI_ADMIN_PASSWORD="${OPENCLAW_OPENWEBUI_ADMIN_PASSWORD:-$WEBUI_ADMIN_PASSWORD}"
      exec bash /app/backend/start.sh
    ready:
      http: http://127.0.0.1:${{ env.OPENCLAW_OPENWEBUI_PORT || '8080' }}/health
      timeout: 10m
mock:
  services:
    gateway:
      env: { MOCK_PROVIDER_URL: 'http://provider:4010' }
