description: A user who is not root installs the package, onboards, passes doctor and gets an answer
extends: _package
release:
  run: node /ocdock/probes/install.ts
