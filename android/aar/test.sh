#!/usr/bin/env bash
# Checks what an app meets when it adopts the AAR that is unpacked in a folder.
set -euo pipefail
aar=$(realpath "${1:?usage: test.sh FOLDER}")
cd "$(dirname "$0")/../.."
scripts/install-packages.sh aapt android-framework-res
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "$*" >&2
    exit 1
}
api_of() { readelf --wide --dyn-syms "$1" | awk '$7 != "UND" && $8 ~ /^(stackbeat_|JNI_OnLoad)/ { print $8 }' | sort; }

# Gradle packages a second copy of any library of Prefab's whose name does not end in .a.
[[ -z $(find "$aar/prefab" -name '*.so') ]] || fail "Prefab has a library that Gradle would package again"
for folder in "$aar"/jni/*; do
    libraries=$aar/prefab/modules/stackbeat/libs/android.${folder##*/}
    cmp "$folder/libstackbeat.so" "$libraries/libstackbeat.a"
    grep -q '"static": true' "$libraries/abi.json" || fail "Prefab would not find $libraries/libstackbeat.a"
done

placeholder=$aar/jni/x86/libstackbeat.so
grep -q 'Machine: .*80386' <<<"$(readelf --file-header "$placeholder")" || fail "The library for x86 is for another machine"
diff <(api_of "$aar/jni/x86_64/libstackbeat.so") <(api_of "$placeholder") || fail "The library for x86 has another API"

# The linker goes by a file's contents, so the app needs the library and holds no copy of it.
echo 'int stackbeat_stop(void); int stop(void) { return stackbeat_stop(); }' >"$work/app.c"
for target in x86_64:-m64 x86:-m32; do
    x86_64-linux-gnu-gcc "${target#*:}" -shared -fPIC -nostdlib -Wl,-z,defs -o "$work/libapp.so" "$work/app.c" \
        "$aar/prefab/modules/stackbeat/libs/android.${target%:*}/libstackbeat.a"
    grep -q 'NEEDED.*\[libstackbeat.so\]' <<<"$(readelf --dynamic "$work/libapp.so")" ||
        fail "An app for ${target%:*} does not load the library"
done

framework=/usr/share/android-framework-res/framework-res.apk
link() { aapt2 link -I "$framework" --manifest "$1" -o "$work/app.apk" --proguard "$work/rules"; }
link "$aar/AndroidManifest.xml"
! grep -q '^-keep' "$work/rules" || fail "The AAR's own manifest starts something"

# Gradle would fill in the package.
sed -e 's/<manifest /&package="dev.stackbeat.sample" /' -e 's/[$]{applicationId}/dev.stackbeat.sample/' \
    android/sample/src/main/AndroidManifest.xml >"$work/AndroidManifest.xml"
link "$work/AndroidManifest.xml"
mkdir "$work/classes"
javac --release 8 -Xlint:all,-options -Werror -cp "$aar/classes.jar:$(android/art/android-jar.sh)" -d "$work/classes" \
    android/sample/src/main/java/dev/stackbeat/sample/*.java
unzip -q "$aar/classes.jar" -d "$work/classes"
grep -q '^-keep class dev.stackbeat.android.StartupProvider ' "$work/rules" || fail "R8 would remove the provider"
while read -r class; do
    [[ -e $work/classes/${class//.//}.class ]] || fail "The sample's manifest names $class, which does not exist"
done < <(awk '$1 == "-keep" { print $3 }' "$work/rules")
