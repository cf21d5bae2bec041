# What `opencode auth login` saves: a key or a subscription for each provider. OpenClaw cannot use them.
hint: run `opencode auth login`
only_by_name: true
files:
  - path: .local/share/opencode/auth.json
    token: [/*/key, /*/token, /*/access]
    withhold: [/*/refresh]
    expires: /*/expires
settings: ['.config/opencode/opencode.{json,jsonc}']
relocate:
  .local/share/opencode: XDG_DATA_HOME/opencode
  .config/opencode: XDG_CONFIG_HOME/opencode
max_jobs: 2
