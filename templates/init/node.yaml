# yaml-language-server: $schema=../recipe.schema.json
description: The tests, on each version of Node
matrix:
  node:
    - { name: 22, image: "node:22" }
    - { name: 24, image: "node:24" }
# To try another image: ocdock test 24 -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || matrix.node.image }}
env:
  npm_config_update_notifier: false
cache:
  npm: ~/.npm
run: |
  node --version
  @INSTALL@
  npm test -- "$@"
timeout: 15m
output:
  # Node's own test runner exits 0 when it finds no test.
  skip: ['^(#|ℹ) pass 0$']
