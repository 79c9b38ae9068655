#!/usr/bin/env bash
# Runs the action's `run` input under `ompkit run`, as the runner would run a step.
set -euo pipefail -o noglob

args=()
for version in $OMP_VERSIONS; do args+=("--omp-version=$version"); done
if [[ -n $SCENARIO ]]; then args+=("--scenario=$SCENARIO"); fi

# The command may exit 2 as well, so it leaves a sign that it has started.
work=$(mktemp -d "$RUNNER_TEMP/ompkit-run.XXXXXX")
trap 'rm -rf "$work"' EXIT
printf ': >%q; %s\n' "$work/started" "$COMMAND" >"$work/command"
status=0
ompkit run ${args[@]+"${args[@]}"} -- bash --noprofile --norc -eo pipefail "$work/command" || status=$?

if ((status == 0)); then
  result=good
elif [[ -e $work/started ]]; then
  result=bad
else
  result=could-not-run
fi
echo "result=$result" >>"$GITHUB_OUTPUT"
exit "$status"
