name: ompkit check
description: Find out, with no key and no tokens spent, whether a release of omp breaks what you rely on

inputs:
  omp-version:
    description: Releases to check, separated by white space; `latest` is one
    default: latest
  baseline:
    description: >-
      A baseline file, or the version of a shipped one; empty compares with none. If the checkout has no
      such file, the first run saves a baseline in the cache, and later runs are compared with that
    default: omp-baseline.json
  known:
    description: A file that lists the changes that do not matter to you
    default: ""
  accept:
    description: With `true`, what this run finds is accepted into the baseline, and fails nothing
    default: "false"
  suites:
    description: Suites to run, separated by white space; empty runs all, or with `scenario` that alone
    default: ""
  scenario:
    description: A scenario file of your own, or a folder of them
    default: ""
  strict:
    description: With `true`, any difference fails, not only a breaking one
    default: "false"
  run:
    description: >-
      A command of your own, to run under `ompkit run` on each release in place of the checks.
      With it, an empty `omp-version` means the fake
    default: ""

outputs:
  result:
    description: "`good`, `bad` (omp changed, or the command failed) or `could-not-run`"
    value: ${{ steps.check.outputs.result || steps.run.outputs.result }}
  reports:
    description: The folder that holds report.json, junit.xml, summary.md and the baseline; empty with `run`
    value: ${{ steps.check.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Look for a release's programs
      id: release
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/install.sh" download
    - name: Look for an earlier build
      id: cache
      if: steps.release.outputs.build-key
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/ompkit
        key: ${{ steps.release.outputs.build-key }}
    - name: Build ompkit
      id: build
      if: steps.release.outputs.build-key && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh" build
    # Now, since a cache that is saved after the job is lost whenever the alarm goes off.
    - name: Keep the build
      if: steps.build.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/ompkit
        key: ${{ steps.release.outputs.build-key }}
    - name: Name the kept baseline
      id: kept
      if: inputs.run == ''
      shell: bash
      env:
        SCOPE: ${{ github.workflow }} ${{ github.job }} ${{ runner.os }} ${{ inputs.baseline }} ${{ inputs.omp-version }} ${{ inputs.suites }} ${{ inputs.scenario }}
      run: |
        rm -rf "$RUNNER_TEMP/ompkit-baseline"
        echo "key=ompkit-baseline-$(shasum -a 256 <<<"$SCOPE" | cut -c-16)-" >>"$GITHUB_OUTPUT"
    - name: Look for the kept baseline
      if: inputs.run == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/ompkit-baseline
        key: ${{ steps.kept.outputs.key }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.kept.outputs.key }}
    - name: Check omp
      id: check
      if: inputs.run == ''
      shell: bash
      # Through the environment, so that an input is never read as shell code.
      env:
        OMP_VERSIONS: ${{ inputs.omp-version }}
        BASELINE: ${{ inputs.baseline }}
        SUITES: ${{ inputs.suites }}
        SCENARIO: ${{ inputs.scenario }}
        OMPKIT_CALLS: ${{ runner.temp }}/ompkit-kept
        STRICT: ${{ inputs.strict }}
        KNOWN: ${{ inputs.known }}
        ACCEPT: ${{ inputs.accept }}
      run: bash "$GITHUB_ACTION_PATH/check.sh"
    - name: Keep the baseline
      if: ${{ !cancelled() && steps.check.outputs.keep-baseline }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/ompkit-baseline
        key: ${{ steps.kept.outputs.key }}${{ github.run_id }}-${{ github.run_attempt }}
    - name: Run the command
      id: run
      if: inputs.run != ''
      shell: bash
      env:
        OMP_VERSIONS: ${{ inputs.omp-version }}
        SCENARIO: ${{ inputs.scenario }}
        OMPKIT_CALLS: ${{ runner.temp }}/ompkit-kept
        COMMAND: ${{ inputs.run }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"
    - name: Make a page of each failure's calls
      id: pages
      if: ${{ !cancelled() }}
      shell: bash
      env:
        OMPKIT_CALLS: ${{ runner.temp }}/ompkit-kept
      run: bash "$GITHUB_ACTION_PATH/pages.sh"
    - name: Upload the pages
      if: ${{ !cancelled() && steps.pages.outputs.path }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.pages.outputs.name }}
        path: ${{ steps.pages.outputs.path }}
