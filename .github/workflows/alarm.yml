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
      # Ubuntu 24.04 refuses the namespace in which omp has no network. The second line fails the
      # job if it is still refused, where the check would go on behind its proxy alone.
      - name: Allow a network namespace
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          unshare --map-current-user --keep-caps --net ip link set lo up
      - id: check
        uses: ./.github/actions/check
        with:
          omp-version: latest
          suites: print rpc bridge smoke fidelity
      - name: Run the examples on the same release
        if: ${{ !cancelled() && steps.check.outputs.reports }}
        run: |
          python3 -m venv "$RUNNER_TEMP/python" && "$RUNNER_TEMP/python/bin/pip" install --quiet pytest
          ompkit run --omp-version latest -- sh tests/examples/any_omp.sh
          ompkit run --omp-version latest -- "$RUNNER_TEMP/python/bin/pytest" tests/examples/test_any_omp.py
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.check.outputs.reports }}
        with:
          name: reports
          path: ${{ steps.check.outputs.reports }}
