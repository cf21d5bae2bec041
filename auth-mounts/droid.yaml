# Factory's Droid. It encrypts a browser login with a key from the host's keyring, so a job needs an API key.
only_by_name: true
settings: [.factory/settings.json]
env: [FACTORY_API_KEY]
max_jobs: 2
