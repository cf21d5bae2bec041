# OpenClaw's own state. Its profile store serves a provider only in a job that also names this login.
hint: run `openclaw models auth login`
files:
  - path: .openclaw/agents/*/agent/auth-profiles.json
    provider: /profiles/*/provider
    token: [/profiles/*/key, /profiles/*/token, /profiles/*/access]
    withhold: [/profiles/*/refresh]
    expires: /profiles/*/expires
  # Later releases keep the profiles in SQLite.
  - path: .openclaw/agents/*/agent/openclaw-agent.{sqlite,sqlite-wal}
    sealed: true
settings: [.openclaw/openclaw.json, .openclaw/workspace]
relocate:
  .openclaw: OPENCLAW_CONFIG_DIR
  .openclaw/openclaw.json: OPENCLAW_CONFIG_PATH
  .openclaw/workspace: OPENCLAW_WORKSPACE_DIR
mock: {}
