#!/bin/sh
set -eu
dir=$(mktemp -d) && trap 'rm -r "$dir"' EXIT
ln -s "$(command -v fake-omp)" "$dir/omp"
printf '[[reply]]\ntext = "Looks good."\n' > "$dir/review.toml"
export PATH="$dir:$PATH" FAKE_OMP_HOME="$dir" FAKE_OMP_SCENARIO="$dir/review.toml"

answer=$(echo 'Review this.' | ompkit ask) # your driver goes here
test "$answer" = 'Looks good.'
