# yaml-language-server: $schema=../recipe.schema.json
description: The tests, in each profile
matrix:
  @VERSIONS@
  profile: [dev, release]
  exclude: @EXCLUDE@
# To try another image: ocdock test -e TEST_IMAGE=NAME
image: ${{ env.TEST_IMAGE || @IMAGE@ }}
shell: bash
# Runs once, and again when one of its inputs changes. It sees no other file.
setup:
  inputs: @INPUTS@
  run: |
    # Cargo wants each target's source, so it gets a copy in which every package is an empty library.
    cp -R . /tmp/manifests
    cd /tmp/manifests
    find . -path ./vendor -prune -o -name Cargo.toml -print | while IFS= read -r manifest; do
      install -D /dev/null "${manifest%/*}/src/lib.rs"
      sed -i -E '/^\[\[/,/^\[[^[]/{/^\[[^[]/!d}; /^default-run/d' "$manifest"
    done
    cargo fetch
    cp Cargo.lock /checkout
cache:
  @CACHE@-${{ matrix.profile }}: target
files: [cargo-junit.awk]
run: |
  trap 'awk -f /ocdock/cargo-junit.awk /tmp/tests.log >junit.xml' EXIT
  @TEST@ --no-fail-fast --profile "$MATRIX_PROFILE" "$@" 2>&1 | tee /tmp/tests.log
junit: junit.xml
timeout: 30m
