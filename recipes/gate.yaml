description: The checkout's build, checks and unit tests
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist build,check,test
mock:
  # Later checks ask npm's registry, which is out of reach. npm would try again for many minutes.
  env: { npm_config_fetch_retries: '0' }
