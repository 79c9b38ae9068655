#!/bin/sh
set -eu
dir=$(mktemp -d) && trap 'rm -r "$dir"' EXIT
ln -s "$(command -v fake-omp)" "$dir/omp"
echo 'Review this.' | PATH="$dir:$PATH" FAKE_OMP_REPLAY=tests/noise sh driver.sh
