#!/bin/sh
set -eu
echo 'Review this.' | ompkit record -o bug -- omp -p --mode=json > /dev/null
ompkit record --show bug
ompkit shrink bug -o tests/noise -- sh driver.sh
