name: ompkit check
description: Find out, with no key and no tokens spent, whether a release of omp breaks what you rely on

inputs:
  omp-version:
    description: Releases to check, separated by white space; `latest` is one
    default: latest
  baseline:
    description: A baseline file, or the version of a shipped one; empty compares with none
    default: 18.2.3
  suites:
    description: Suites to run, separated by white space; empty runs all, or with `scenario` that alone
    default: ""
  scenario:
    description: A scenario file of your own, or a folder of them
    default: ""
  strict:
    description: With `true`, any difference fails, not only a breaking one
    default: "false"

outputs:
  result:
    description: "`good`, `bad` (omp changed) or `could-not-run`"
    value: ${{ steps.check.outputs.result }}
  reports:
    description: The folder that holds report.json, junit.xml and summary.md
    value: ${{ steps.check.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Build ompkit
      shell: bash
      # In its own folder, so that the caller's toolchain file and cargo settings do not apply.
      run: |
        cd "$GITHUB_ACTION_PATH/../../.."
        cargo install --locked --path . --bin ompkit --root "$RUNNER_TEMP/ompkit"
        echo "$RUNNER_TEMP/ompkit/bin" >>"$GITHUB_PATH"
    - name: Check omp
      id: check
      shell: bash
      # Through the environment, so that an input is never read as shell code.
      env:
        OMP_VERSIONS: ${{ inputs.omp-version }}
        BASELINE: ${{ inputs.baseline }}
        SUITES: ${{ inputs.suites }}
        SCENARIO: ${{ inputs.scenario }}
        STRICT: ${{ inputs.strict }}
      run: bash "$GITHUB_ACTION_PATH/check.sh"
