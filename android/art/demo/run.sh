#!/usr/bin/env bash
# run.sh TRACE [OPTION...] profiles Demo.java as a compiled release app on ART 14, and prints the report.
# The options are those of ../run.sh. It needs `make java`.
set -euo pipefail
trace=$(realpath "${1:?name the trace to write}")
shift
demo=$(cd "$(dirname "$0")" && pwd)
stackbeat=$demo/../../../target/release/stackbeat

app=$("$demo/../app.sh" "$demo"/{Demo.java,demo.c})
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
# From root, the app runs as another user.
((EUID != 0)) || chmod 777 "$folder"
cd "$folder"
"$demo/../run.sh" --mode=aot --release "$@" "$app" Demo demo.sbt
# The names go into the trace, since the app's files are about to be removed.
"$stackbeat" symbolize demo.sbt -o "$trace"
"$stackbeat" report "$trace" --format tree
