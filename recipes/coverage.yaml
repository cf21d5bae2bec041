description: The checkout's unit tests, held to its coverage thresholds
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist test:coverage "$@"
artifacts: [coverage/**]
