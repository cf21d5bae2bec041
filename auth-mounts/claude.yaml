# A Claude subscription. It serves the CLI but not the API, whose keys are the `anthropic` login.
providers: [claude-cli]
hint: run `claude` or `claude setup-token`
files:
  - path: .claude/.credentials.json
    keychain: Claude Code-credentials
    token: [/claudeAiOauth/accessToken]
    withhold: [/claudeAiOauth/refreshToken, /mcpOAuth/*/refreshToken]
    expires: /claudeAiOauth/expiresAt
settings: [.claude.json, .claude/settings.json, .claude/settings.local.json]
env: [CLAUDE_CODE_OAUTH_TOKEN]
relocate:
  .claude: CLAUDE_CONFIG_DIR
  .claude.json: CLAUDE_CONFIG_DIR/.claude.json
max_jobs: 2
mock:
  files:
    .claude/.credentials.json: |
      {
        "claudeAiOauth": {
          "accessToken": "sk-ant-oat01-made-up-access",
          "refreshToken": "sk-ant-ort01-made-up-refresh",
          "expiresAt": 4102444800000,
          "scopes": ["user:inference"]
        }
      }
