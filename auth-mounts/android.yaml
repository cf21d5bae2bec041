# The gateway to which an Android phone is paired.
env: [OPENCLAW_ANDROID_GATEWAY_TOKEN, OPENCLAW_ANDROID_GATEWAY_PASSWORD]
only_by_name: true
