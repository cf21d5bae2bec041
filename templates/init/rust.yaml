# yaml-language-server: $schema=../recipe.schema.json
description: The tests, in each profile
matrix:
  profile: [dev, release]
# To try another image: ocdock test -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || 'rust:1' }}
cache:
  cargo-${{ matrix.profile }}: /usr/local/cargo/registry
run: cargo test --profile "$MATRIX_PROFILE" "$@"
timeout: 30m
output:
  # A job in which no test ran is skipped, not passed.
  proof: ['^test result: ok\. [1-9]']
