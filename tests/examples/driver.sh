#!/bin/sh
omp -p --mode=json | while read -r line; do
  case $line in
    '{"type":"message_end"'*'"role":"assistant"'*) printf '%s\n' "$line" ;;
    '{'*) ;;
    *) echo 'error: a line is not JSON' >&2; exit 1 ;;
  esac
done
