# What `codex login` saves: a ChatGPT subscription, or a key.
providers: [codex-cli, openai-codex]
hint: run `codex login`
files:
  - path: .codex/auth.json
    token: [/tokens/access_token, /OPENAI_API_KEY]
    withhold: [/tokens/refresh_token]
    expires: /tokens/access_token
settings: [.codex/config.toml]
env: [CODEX_API_KEY]
relocate: { .codex: CODEX_HOME }
max_jobs: 2
mock:
  files:
    .codex/auth.json: '{ "OPENAI_API_KEY": "sk-made-up-key-for-codex" }'
