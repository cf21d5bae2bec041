providers: [google, google-gemini-cli, gemini-cli]
env: [GEMINI_API_KEY, GEMINI_API_KEYS, GEMINI_API_KEY_*, GOOGLE_API_KEY, OPENCLAW_LIVE_GEMINI_KEY]
