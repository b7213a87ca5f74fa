#!/usr/bin/env bash
# Runs an arm64 program under qemu, with pointer authentication and memory tags. Under the native
# `stackbeat record` it hands the recorder's invitation to the arm64 preload library, as the next
# descriptor after that library's own.
set -euo pipefail

options=(-cpu "max,pauth-impdef=on,sve=off,sme=off")
if [[ ! -v EMBED ]]; then
    # The recorder closes other descriptors meanwhile, which `find` takes for an error.
    invitation=$(find "/proc/$PPID/fd" -lname '/memfd:stackbeat-invitation*' -print -quit || true)
    exec 100<"$EMULATED_LIBRARIES/libstackbeat_preload.so" 101<"$invitation"
    options+=(-E "LD_PRELOAD=/proc/$$/fd/100")
fi
exec qemu-aarch64-static "${options[@]}" "$@"
