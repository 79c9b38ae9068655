# Tells us when the latest omp stops being what the fake imitates and the bridge expects.
name: alarm

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Accept what this run finds
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  latest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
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
          accept: ${{ inputs.accept || false }}
      - name: Run the examples on the same release
        if: ${{ !cancelled() && steps.check.outputs.reports }}
        uses: ./.github/actions/check
        with:
          omp-version: latest
          run: |
            sh tests/examples/any_omp.sh
            .ci/pack "$RUNNER_TEMP/ompkit/bin" "$RUNNER_TEMP/packed"
            . .ci/tools
            pip install --quiet --no-index "$RUNNER_TEMP"/packed/*.whl
            pytest tests/examples
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.check.outputs.reports }}
        with:
          name: reports
          path: ${{ steps.check.outputs.reports }}
