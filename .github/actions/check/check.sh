#!/usr/bin/env bash
# Turns the action's inputs into one `ompkit check`, and its reports into the step's outputs.
set -euo pipefail -o noglob

# With no release named, the fake would be checked, and pass.
if [[ -z ${OMP_VERSIONS//[[:space:]]/} ]]; then
  echo "omp-version is empty: name a release, or latest" >&2
  echo result=could-not-run >>"$GITHUB_OUTPUT"
  exit 2
fi

reports=$(mktemp -d "$RUNNER_TEMP/ompkit-reports.XXXXXX")
args=(--report "json=$reports/report.json" --report "junit=$reports/junit.xml" --report "markdown=$reports/summary.md")
for version in $OMP_VERSIONS; do args+=("--omp-version=$version"); done
for suite in $SUITES; do args+=("--suite=$suite"); done
if [[ -n $BASELINE ]]; then args+=("--baseline=$BASELINE"); fi
if [[ -n $SCENARIO ]]; then args+=("--scenario=$SCENARIO"); fi
if [[ $STRICT == true ]]; then args+=(--strict); fi

# The report quotes omp, and the runner would obey a quoted line that begins with `::`.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
status=0
ompkit check "${args[@]}" 2>&1 || status=$?
echo "::$resume::"

case $status in
  0) result=good ;;
  1) result=bad ;;
  *) result=could-not-run ;;
esac
printf 'result=%s\nreports=%s\n' "$result" "$reports" >>"$GITHUB_OUTPUT"
if [[ -f $reports/summary.md ]]; then cat "$reports/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
exit "$status"
