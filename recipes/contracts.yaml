description: The checkout's contract tests for channels and plugins
extends: _suite
matrix:
  kind: [channels, plugins]
git: true
run: node /ocdock/probes/in-checkout.ts --no-dist "test:contracts:$MATRIX_KIND" "$@"
