#!/bin/sh
set -eu
NOLI_BRIDGE_DIR=$(mktemp -d)
export NOLI_BRIDGE_DIR NOLI_BRIDGE_TOKEN=test
mkfifo commands
fake-omp --mode rpc-ui -e "$(ompkit extension --out bridge)" <commands >/dev/null &
exec 3>commands
until echo test | python3 list_agents.py "$NOLI_BRIDGE_DIR/omp-$!.sock" 2>/dev/null; do kill -0 "$!"; done
exec 3>&-
