providers: [minimax-cn, minimax-portal, minimax-portal-cn]
hint: log in with MiniMax's CLI
files:
  - path: .minimax/oauth_creds.json
    token: [/access_token]
    withhold: [/refresh_token]
    expires: /expiry_date
env:
  - MINIMAX_API_KEY
  - MINIMAX_API_KEYS
  - MINIMAX_API_KEY_*
  - MINIMAX_CODE_PLAN_KEY
  - MINIMAX_CODING_API_KEY
  - MINIMAX_OAUTH_TOKEN
  - OPENCLAW_LIVE_MINIMAX_KEY
