# Tells us when the latest omp stops being what the fake imitates and the bridge expects.
name: alarm

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  latest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - id: check
        uses: ./.github/actions/check
        with:
          omp-version: latest
          suites: print rpc bridge smoke fidelity
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.check.outputs.reports }}
        with:
          name: reports
          path: ${{ steps.check.outputs.reports }}
