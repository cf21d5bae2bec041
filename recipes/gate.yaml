description: The checkout's build, checks and unit tests
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist build,check,test
