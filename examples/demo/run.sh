#!/usr/bin/env bash
# run.sh FOLDER profiles SQLite, prints the report, and leaves the trace and its page in FOLDER.
set -euo pipefail
demo=$(dirname "$(realpath "$0")")
stackbeat=$demo/../../target/release/stackbeat
mkdir -p "$1"
cd "$1"

# The static library has the names of all its functions, and the shared one only of those that it exports.
gcc -O2 -g -Wall -Wextra -Werror "$demo/shop.c" -l:libsqlite3.a -lm -o shop
"$stackbeat" record -o demo.sbt -- ./shop
"$stackbeat" report demo.sbt --format html -o demo.html 2>/dev/null
"$stackbeat" report demo.sbt
echo
echo "Open the flame graph in a browser: $PWD/demo.html"
