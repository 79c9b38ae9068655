#!/bin/sh
if echo 'Review this.' | ompkit run --scenario bug.toml -- sh review.sh; then
  echo 'FAIL: a turn that failed passed for a review' >&2
  exit 1
fi
