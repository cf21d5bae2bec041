description: Plugins from files, a marketplace and chat, each served by a gateway
extends: [_probe, _mock]
auth: { optional: [openai] }
pass_env: [OPENAI_BASE_URL]
run: node /ocdock/probes/plugins.ts
timeout: 30m
