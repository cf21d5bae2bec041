# A nightly run in three shards, merged into one report. Copy it to .github/workflows/ of the project to test.
# It needs the variable OCDOCK_GIT_URL, and a secret for each API key below.
name: Nightly

on:
  schedule:
    - cron: '17 2 * * *'
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Build ocdock, once for all shards
        run: |
          rustup update stable
          cargo install --locked --git "$OCDOCK_GIT_URL" --root . ocdock
        env:
          OCDOCK_GIT_URL: ${{ vars.OCDOCK_GIT_URL }}
      - uses: actions/upload-artifact@v4
        with:
          name: ocdock
          path: bin/ocdock

  shard:
    needs: install
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Everything but the project stays outside the checkout, so that it is not staged.
      - uses: actions/download-artifact@v5
        with:
          name: ocdock
          path: ${{ runner.temp }}
      - name: Run this shard
        # A shard in which every job is skipped exits 4. Whether the night tested nothing is for the merge to say.
        run: |
          chmod +x "$RUNNER_TEMP/ocdock"
          "$RUNNER_TEMP/ocdock" all --shard "$SHARD" --require live-models --require live-gateway \
            --out "$RUNNER_TEMP/results" || [ $? = 4 ]
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/results
          include-hidden-files: true
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: ocdock
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      - name: Fetch the history of earlier nights
        uses: actions/cache/restore@v4
        with:
          path: ~/.local/state/ocdock/runs
          key: ocdock-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ocdock-history-
      - name: Merge the shards
        run: |
          chmod +x ocdock
          ./ocdock report shards/* --out nightly
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: ~/.local/state/ocdock/runs
          key: ocdock-history-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: nightly
          include-hidden-files: true
          overwrite: true
