#!/usr/bin/env bash
# Makes a page of the calls that each failure has kept, for the action to upload.
set -euo pipefail
shopt -s nullglob

kept=("$OMPKIT_CALLS"/*/)
if ((${#kept[@]} == 0)); then exit; fi
pages=$(mktemp -d "$RUNNER_TEMP/ompkit-calls-XXXXXXXX")
for calls in "${kept[@]}"; do
  mv "$calls" "$pages"
  calls=$pages/$(basename "$calls")
  # One call that cannot be read must not cost the others their pages.
  ompkit show "$calls" --html "$calls.html" || true
done
# Two artifacts of one run may not share a name.
printf 'path=%s\nname=%s\n' "$pages" "$(basename "$pages")" >>"$GITHUB_OUTPUT"
