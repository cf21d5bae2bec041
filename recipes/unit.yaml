description: The checkout's unit tests, or the files named after `--`
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist test "$@"
