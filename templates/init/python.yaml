# yaml-language-server: $schema=../recipe.schema.json
description: The tests, on each version of Python
matrix:
  python:
    - { name: 3.12, image: "python:3.12" }
    - { name: 3.14, image: "python:3.14" }
# To try another image: ocdock test 3.14 -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || matrix.python.image }}
cache:
  pip: ~/.cache/pip
run: |
  python --version
  @INSTALL@
  python -m pytest "$@"
timeout: 15m
output:
  # A job in which no test passed is skipped.
  proof: ['[1-9][0-9]* passed']
