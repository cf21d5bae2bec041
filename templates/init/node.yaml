# yaml-language-server: $schema=../recipe.schema.json
description: The tests, on each version of Node
matrix:
  node:
    @VERSIONS@
# To try another image: ocdock test -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || matrix.node.image }}
shell: bash
# Runs once, and again when one of its inputs changes. It sees no other file.
setup:
  inputs: @INPUTS@
  run: |
    @REMOVE_HOOKS@
    @INSTALL@
    @INSTALL_REPORTER@
env:
  # So that a missing snapshot fails, and nothing waits for changes.
  CI: true
  npm_config_update_notifier: false
  @PNPM@
  NODE_OPTIONS: @NODE_OPTIONS@
run: |
  node --version
  @RUN_HOOKS@
  @TEST@ "$@"
junit: @JUNIT@
output: { skip: [@SKIP@] }
timeout: 15m
