#!/usr/bin/env bash
# Installs zip, with which the tests of symbols build their APKs.
set -euo pipefail
command -v zip >/dev/null || "$(dirname "$0")/install-packages.sh" zip
