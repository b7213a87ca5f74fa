#!/usr/bin/env bash
# Builds the AAR, and checks what can be checked with no device. It needs scripts/setup-cross.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "$*" >&2
    exit 1
}
names_in() { grep -v '^[#[]' "$1" | xargs -n 1; }

# seccomp kills an app for any call that is not on Android's lists.
unlisted=$(grep -rhoP 'SYS_\K[a-z_0-9]+' src capi/src jni/src --include='*.rs' | sort -u |
    { grep -vxFf <(names_in android/system-calls.txt) || true; })
[[ -z $unlisted ]] || fail "These system calls are not in android/system-calls.txt: $unlisted"

android/build.sh
aar=$(mktemp -d)
trap 'rm -rf "$aar"' EXIT
unzip -q target/release/stackbeat.aar -d "$aar"

for entry in arm64-v8a:AArch64 armeabi-v7a:ARM x86_64:X86-64; do
    abi=${entry%:*}
    library=$aar/jni/$abi/libstackbeat.so
    tables=GNU_EH_FRAME
    [[ $abi != armeabi-v7a ]] || tables=EXIDX
    elf=$(readelf --wide --file-header --program-headers --dynamic --notes --dyn-syms "$library")
    for expected in "Machine: .*${entry#*:}" 'soname: \[libstackbeat.so\]' 'Build ID' "$tables" \
        '[0-9] JNI_OnLoad$' '[0-9] stackbeat_start$'; do
        grep -q "$expected" <<<"$elf" || fail "The library for $abi lacks $expected"
    done
    # bionic has no ELF thread-local storage before API 29.
    problems=$(awk '
        $1 == "LOAD" && $NF != "0x4000" { print "a segment aligned to " $NF }
        $1 == "TLS" { print "thread-local storage" }
        /TEXTREL/ { print "text relocations" }
        $2 == "(NEEDED)" && $NF !~ /^\[lib(c|dl|log|m)\.so\]$/ { print "a need of " $NF }' <<<"$elf")
    [[ -z $problems ]] || fail "The library for $abi has $problems"
    unknown=$(awk '$5 == "GLOBAL" && $7 == "UND" { sub(/@.*/, "", $8); print $8 }' <<<"$elf" |
        { grep -vxFf <(names_in android/check/symbols.txt) || true; })
    [[ -z $unknown ]] || fail "The library for $abi imports names outside android/check/symbols.txt: $unknown"
done
android/aar/test.sh "$aar"

find "$aar/prefab" -name '*.json' -print0 | xargs -0 -n 1 python3 -m json.tool >/dev/null
cmp include/stackbeat.h "$aar/prefab/modules/stackbeat/include/stackbeat.h"
python3 -c 'import sys, xml.dom.minidom as xml; xml.parse(sys.argv[1])' "$aar/AndroidManifest.xml"

# R8 would rename or remove any class that only native code names.
for class in $(grep -rhoP 'c"\Kdev/stackbeat/[\w$/]+' jni/src | tr / .); do
    grep -qF -- "-keep class $class " "$aar/proguard.txt" || fail "No rule keeps $class"
done
# These came to Android after API 24.
newer=$(unzip -p "$aar/classes.jar" '*.class' | { grep -aoE 'java/(nio/file|time|lang/management)/\w+' || true; })
[[ -z $newer ]] || fail "The classes use $newer"

javac --release 8 -Xlint:all,-options -Werror -cp "$aar/classes.jar" -d "$aar/device" android/device/DeviceCheck.java
checks/handler-safety/run.sh aarch64-linux-android
checks/handler-safety/run.sh armv7-linux-androideabi
echo "The AAR holds all three ABIs, aligned to 16 KB, and imports only what Android 7 has."
