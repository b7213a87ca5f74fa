#!/usr/bin/env bash
# Prints the C source of the library for x86, where Stackbeat does not run. Android installs no app
# that has native code but none for the device, and Prefab links none without it. So the library has
# every name of the C API, and refuses. On x86 the caller pops the arguments, which need no declaring.
set -euo pipefail
header=$(dirname "$0")/../../include/stackbeat.h

refusal=$(sed -n 's/^#define STACKBEAT_ERROR_SYSTEM //p' "$header")
echo 'int JNI_OnLoad(void) { return -1; }'
sed -nE \
    -e "s/^stackbeat_status (stackbeat_\w+)\(.*/int \1(void) { return $refusal; }/p" \
    -e 's/^const char \*(stackbeat_\w+)\(.*/const char *\1(void) { return "Stackbeat does not run on x86"; }/p' \
    -e 's/^(void|bool|u?int(32|64)_t) (stackbeat_\w+)\(.*/long long \3(void) { return 0; }/p' "$header"
