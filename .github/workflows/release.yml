name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, container: 'rust:1-bookworm', target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, container: 'rust:1-bookworm', target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    # Linked with the runners' own C library, a binary would not start on older systems.
    container: ${{ matrix.container }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
        if: ${{ !matrix.container }}
      - run: cargo build --release --locked
      - name: Check that it needs no newer glibc than docs/install.md says
        if: matrix.container
        run: |
          newest=$(objdump -T target/release/ocdock | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
          test -n "$newest"
          printf '%s\n' "$newest" GLIBC_2.35 | sort -CV
      - name: Check the version and the embedded pack
        run: |
          cd "$RUNNER_TEMP"
          ocdock=$GITHUB_WORKSPACE/target/release/ocdock
          test "$("$ocdock" --version)" = "ocdock ${GITHUB_REF_NAME#v}"
          "$ocdock" check
      - run: tar -czf "ocdock-$TARGET.tar.gz" LICENSE README.md -C target/release ocdock
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: ocdock-*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
