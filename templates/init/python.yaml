# yaml-language-server: $schema=../recipe.schema.json
description: The tests, on each version of Python
matrix:
  python:
    @VERSIONS@
# To try another image: ocdock test -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || matrix.python.image }}
shell: bash
git: @GIT@
# Runs once, and again when one of its inputs changes. It sees no other file.
setup:
  inputs: @INPUTS@
  run: |
    @INSTALL@
run: |
  python --version
  @LINK@
  @PYTHON@ -m pytest --junitxml=junit.xml "$@"
junit: junit.xml
timeout: 15m
