#!/usr/bin/env bash
# Serves the current folder on a free port of the loopback address, and fetches `numbers` from it.
set -euo pipefail

coproc server { exec /usr/bin/python3 -u -m http.server --bind 127.0.0.1 0 2>/dev/null; }
pid=$!
trap 'kill "$pid"; wait "$pid" || true' EXIT
read -r _ _ _ _ _ port _ <&"${server[0]}"
for _ in 1 2 3; do curl --fail --silent --noproxy '*' "http://127.0.0.1:$port/numbers"; done
