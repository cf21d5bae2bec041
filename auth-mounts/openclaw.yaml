# OpenClaw's own state. Its profile store serves a provider only in a job that also names this login.
hint: run `openclaw models auth login`
files:
  # Each agent's profiles.
  - path: .openclaw/agents/*/agent/openclaw-agent.sqlite
    sqlite:
      table: auth_profile_store
      column: store_json
      row: { store_key: primary }
      keep: { schema_meta: {} }
    sealed: true
    provider: &provider /profiles/*/provider
    token: &token [/profiles/*/key, /profiles/*/token, /profiles/*/access]
    withhold: &withhold [/profiles/*/refresh]
    expires: &expires /profiles/*/expires
  # Later releases keep those that all agents share here.
  - path: .openclaw/state/openclaw.sqlite
    sqlite:
      table: config_machine_state
      column: value_json
      row: { state_key: authProfiles.store }
      keep:
        schema_meta: {}
        config_machine_state: { state_key: auth.sharedStore }
    provider: *provider
    token: *token
    withhold: *withhold
    expires: *expires
  - path: .openclaw/agents/*/agent/auth-profiles.json
    legacy: true
    provider: *provider
    token: *token
    withhold: *withhold
    expires: *expires
settings: [.openclaw/openclaw.json, .openclaw/workspace]
relocate:
  .openclaw: OPENCLAW_CONFIG_DIR || OPENCLAW_STATE_DIR || OPENCLAW_HOME/.openclaw
  .openclaw/openclaw.json: OPENCLAW_CONFIG_PATH
  .openclaw/workspace: OPENCLAW_WORKSPACE_DIR
mock: {}
