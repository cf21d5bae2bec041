# A Google account in the Gemini CLI. API keys are the `google` login.
providers: [google-gemini-cli, gemini-cli]
hint: run `gemini`
files:
  - path: .gemini/oauth_creds.json
    token: [/access_token]
    withhold: [/refresh_token]
    expires: /expiry_date
    # The access token lasts an hour, and Google keeps a refresh token valid after its use.
    reusable: true
settings: [.gemini/settings.json, .gemini/google_accounts.json]
relocate: { .gemini: GEMINI_CLI_HOME/.gemini }
max_jobs: 2
# The CLI checks an account's token with Google itself, so the stand-in is a key.
mock:
  env: { GEMINI_API_KEY: made-up-key-for-google }
  files:
    .gemini/settings.json: '{ "security": { "auth": { "selectedType": "gemini-api-key" } } }'
