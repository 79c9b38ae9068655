#!/bin/sh
set -eu
answer=$(echo 'Run echo hi.' | FAKE_OMP_SCENARIO=tool-loop ompkit ask) # your driver goes here
test "$answer" = 'The command printed hi.'
