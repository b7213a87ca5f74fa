#!/usr/bin/env bash
# Builds the AAR, and checks what can be checked with no device.
source "$(dirname "$0")/toolchain.sh"
cd "$project"

# Prints the lines of its input that are not among the names in a file.
not_listed_in() { sort -u | { grep -vxFf <(grep -v '^[#[]' "$1" | xargs -n 1) || true; }; }
api_of() { readelf --wide --dyn-syms "$1" | awk '$7 != "UND" && $8 ~ /^(stackbeat_|JNI_OnLoad)/ { print $8 }' | sort; }
link() {
    aapt2 link -I /usr/share/android-framework-res/framework-res.apk --manifest "$1" -o "$scratch/app.apk" \
        --proguard "$scratch/rules"
}

# Prints the system calls that an arm64 library makes by number, through `syscall` or in its own code.
# A number that is not a constant is printed as the name of the function that has it.
system_calls_in() {
    local preprocess=(aarch64-linux-gnu-gcc -E -P -include asm/unistd.h -)
    "${preprocess[@]}" -dM </dev/null | sed -nE 's/^#define (__NR_(\w+)) .*/\2 \1/p' | "${preprocess[@]}" >"$scratch/numbers"
    aarch64-linux-gnu-objdump --disassemble --demangle --no-show-raw-insn "$1" | tr -d , | awk '
        function show(register) { print (value[register] in names ? names[value[register]] : owner) }
        NR == FNR { names[sprintf("#0x%x", $2)] = $1; next }
        /^[0-9a-f]+ </ { owner = substr($0, length($1) + 2); split("", value); next }
        $2 == "svc" { show(8) }
        $NF == "<syscall@plt>" { show(0) }
        $2 ~ /^blr?$/ { split("", value) }
        $3 ~ /^[wx][08]$/ && $2 !~ /^(st|cmp|cmn|tst|cb|tb)/ { value[substr($3, 2)] = $2 == "mov" ? $4 : "" }
    ' "$scratch/numbers" -
}

# seccomp kills an app for any call that is not on Android's lists. Our sources name their calls, for
# every ABI. Those of other crates show in the library, unless they go through bionic, which
# check_libraries covers. The two excluded parts only recognise the host's calls, and do not run on Android.
check_system_calls() {
    named=$(grep -rhoP 'SYS_\K[a-z_0-9]+' {.,launch,engine,api,capi,jni}/src --include='*.rs' \
        --exclude-dir=stand_ins --exclude=seccomp.rs)
    made=$(system_calls_in "$aar/jni/arm64-v8a/libstackbeat.so" | grep -vE '^<+stackbeat')
    grep -qx futex <<<"$made" || fail "The disassembly does not show the calls of Rust's own locks"
    unlisted=$(printf '%s\n' "$named" "$made" | not_listed_in android/system-calls.txt)
    [[ -z $unlisted ]] || fail "These system calls are not in android/system-calls.txt: $unlisted"
}

check_libraries() {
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
            not_listed_in android/check/symbols.txt)
        [[ -z $unknown ]] || fail "The library for $abi imports names outside android/check/symbols.txt: $unknown"
    done
}

# What an app with native code meets.
check_prefab() {
    find "$aar/prefab" -name '*.json' -print0 | xargs -0 -n 1 python3 -m json.tool >/dev/null
    cmp include/stackbeat.h "$aar/prefab/modules/stackbeat/include/stackbeat.h"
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
    echo 'int stackbeat_stop(void); int stop(void) { return stackbeat_stop(); }' >"$scratch/app.c"
    for target in x86_64:-m64 x86:-m32; do
        x86_64-linux-gnu-gcc "${target#*:}" -shared -fPIC -nostdlib -Wl,-z,defs -o "$scratch/libapp.so" "$scratch/app.c" \
            "$aar/prefab/modules/stackbeat/libs/android.${target%:*}/libstackbeat.a"
        grep -q 'NEEDED.*\[libstackbeat.so\]' <<<"$(readelf --dynamic "$scratch/libapp.so")" ||
            fail "An app for ${target%:*} does not load the library"
    done
}

check_classes() {
    # R8 would rename or remove any class that only native code names.
    classes=$(grep -rhoP '"\Kdev[/.]stackbeat[/.][\w$/.]+' jni/src | tr / .) || fail "jni/src names no class"
    for class in $classes; do
        grep -qF -- "-keep class $class " "$aar/proguard.txt" || fail "No rule keeps $class"
    done
    # These came to Android after API 24.
    newer=$(unzip -p "$aar/classes.jar" '*.class' | { grep -aoE 'java/(nio/file|time|lang/management)/\w+' || true; })
    [[ -z $newer ]] || fail "The classes use $newer"

    javac --release 8 -Xlint:all,-options -Werror -cp "$aar/classes.jar" -d "$aar/device" android/device/DeviceCheck.java
}

check_manifests() {
    python3 -c 'import sys, xml.dom.minidom as xml; xml.parse(sys.argv[1])' "$aar/AndroidManifest.xml"
    link "$aar/AndroidManifest.xml"
    ! grep -q '^-keep' "$scratch/rules" || fail "The AAR's own manifest starts something"

    # Gradle would fill in the package.
    sed -e 's/<manifest /&package="dev.stackbeat.sample" /' -e 's/[$]{applicationId}/dev.stackbeat.sample/' \
        android/sample/src/main/AndroidManifest.xml >"$scratch/AndroidManifest.xml"
    link "$scratch/AndroidManifest.xml"
    mkdir "$scratch/classes"
    javac --release 8 -Xlint:all,-options -Werror -cp "$aar/classes.jar:$(android_jar)" -d "$scratch/classes" \
        android/sample/src/main/java/dev/stackbeat/sample/*.java
    unzip -q "$aar/classes.jar" -d "$scratch/classes"
    grep -q '^-keep class dev.stackbeat.android.StartupProvider ' "$scratch/rules" || fail "R8 would remove the provider"
    while read -r class; do
        [[ -e $scratch/classes/${class//.//}.class ]] || fail "The sample's manifest names $class, which does not exist"
    done < <(awk '$1 == "-keep" { print $3 }' "$scratch/rules")
}

setup cross
android/build.sh
make_scratch
aar=$scratch/aar
unzip -q target/release/stackbeat.aar -d "$aar"
check_system_calls
check_libraries
check_prefab
check_classes
check_manifests
checks/handler-safety/run.sh aarch64-linux-android
checks/handler-safety/run.sh armv7-linux-androideabi
echo "The AAR holds all three ABIs, aligned to 16 KB, and imports only what Android 7 has."
