#!/bin/sh
# The bridge's smoke test: spawn, park, turn, resume, kill. It needs no key and no model.
#
#   harness/smoke.sh                         on the fake
#   harness/smoke.sh --omp-version 18.2.3    on that release of omp
#   harness/smoke.sh --omp "$(command -v omp)"
#
# The arguments go to `ompkit check`. OMPKIT names an ompkit to use in place of this checkout's.
set -eu

if [ -n "${OMPKIT:-}" ]; then
    exec "$OMPKIT" check --suite smoke "$@"
fi
exec cargo run --quiet --locked --manifest-path "$(dirname "$0")/../Cargo.toml" -- check --suite smoke "$@"
