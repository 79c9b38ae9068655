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
if [[ -n $KNOWN ]]; then args+=("--known=$KNOWN"); fi
if [[ -n $SCENARIO ]]; then args+=("--scenario=$SCENARIO"); fi
if [[ $STRICT == true ]]; then args+=(--strict); fi

# The run works on a copy among the reports, so that their artifact has all that `ompkit accept` needs.
baseline=$reports/baseline.json
kept=$RUNNER_TEMP/ompkit-baseline/baseline.json
if [[ $BASELINE == fake || $BASELINE =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
  args+=("--baseline=$BASELINE" "--pending=$baseline.new")
elif [[ -n $BASELINE ]]; then
  if [[ -e $BASELINE ]]; then cp -- "$BASELINE" "$baseline"; elif [[ -e $kept ]]; then cp "$kept" "$baseline"; fi
  args+=("--track=$baseline")
fi

# The report quotes omp, and the runner would obey a quoted line that begins with `::`.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
status=0
ompkit check "${args[@]}" 2>&1 || status=$?
if [[ $ACCEPT == true && -e $baseline && -e $baseline.new ]] && ((status < 2)); then
  status=0
  ompkit accept "$baseline" --all 2>&1 || status=$?
fi
echo "::$resume::"

if [[ -e $baseline && ! -e $BASELINE ]] && ! cmp -s "$baseline" "$kept"; then
  mkdir -p "${kept%/*}"
  cp "$baseline" "$kept"
  echo keep-baseline=true >>"$GITHUB_OUTPUT"
fi

case $status in
  0) result=good ;;
  1) result=bad ;;
  *) result=could-not-run ;;
esac
printf 'result=%s\nreports=%s\n' "$result" "$reports" >>"$GITHUB_OUTPUT"
if [[ -f $reports/summary.md ]]; then cat "$reports/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
if [[ -e $baseline.new ]]; then
  cat >>"$GITHUB_STEP_SUMMARY" <<'END'

To accept from your own machine, download this run's reports, run `ompkit accept` on the `baseline.json` in them
(with `--all` if they have none yet), and commit that file as the action's `baseline`.
END
fi
exit "$status"
