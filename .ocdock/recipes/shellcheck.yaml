# yaml-language-server: $schema=../../schema/recipe.json
description: The shell scripts pass shellcheck
extends: _lint
inputs: [scripts]
run: |
  grep -rlE '^#!.*\b(ba)?sh$' scripts > /tmp/scripts
  xargs shellcheck --external-sources "$@" < /tmp/scripts
  echo "checked $(wc -l < /tmp/scripts) files"
