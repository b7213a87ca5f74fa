#!/usr/bin/env bash
# Builds what both ARTs need into the current folder: a C++ compiler, dx, and the class library.
set -euo pipefail
recipe=$(dirname "$0")
shared=$PWD
# shellcheck source=android/art/debian.sh
source "$recipe/../debian.sh"
# shellcheck source=android/art/runtime/tools.sh
source "$recipe/tools.sh"
jars=$shared/root/usr/share/java

download() {
    open_debian {deb,deb-src}\ {bookworm,trixie}
    unpack_packages root {clang-14,lld-14,libclang-common-14-dev,libclang-cpp14,libllvm14}/bookworm \
        {libeclipse-jdt-core-java,libasm-java,libicu4j-java,libicu72,libicu-dev,libexpat1-dev,liblz4-dev}/bookworm \
        {libcap-dev,zlib1g-dev,android-platform-system-core-headers}/bookworm \
        android-lib{base,boringssl,cutils,log,nativehelper,utils,ziparchive}-dev/bookworm \
        android-lib{boringssl,nativehelper}/bookworm
    mkdir sources libcore
    (cd sources && debian source --download-only {android-platform-libcore,icu}/bookworm android-platform-tools/trixie >/dev/null)
    tar -xf sources/android-platform-libcore_*.orig.tar.gz -C libcore --exclude='*/src/test/*'
    tar -xf sources/android-platform-tools_*.orig.tar.xz ./dalvik/dx/src ./external/lzma/C
    # The class library uses two headers that ICU does not install.
    tar -xf sources/icu_*.orig.tar.gz --occurrence icu/source/common/{ureslocs,ustrenum}.h
    rm -r sources
    (cd libcore && "$recipe/patch-libcore.sh")
}

build_tools() {
    mkdir tools
    cp -L "$jars"/asm{,-tree,-commons}.jar tools
    javac "${brief_jvm[@]/#/-J}" -nowarn -XDsuppressNotes -cp 'tools/*' -sourcepath dalvik/dx/src -d tools \
        "$recipe"/{Desugar,Fit}.java dalvik/dx/src/com/android/dx/command/Main.java
}

compile_class_library() (
    mkdir classes empty
    cd libcore
    {
        grep -hoP '"\K[^"*]+/main/[^"*]+\.java(?=")' {,non_}openjdk_java_files.bp | grep -v Java9Language
        ls ojluni/src/lambda/java/java/lang/invoke/{LambdaMetafactory,SerializedLambda}.java
    } | sort -u >sources.txt
    # Two methods use what only Android's ICU has. Unlike javac, ecj can compile them to throw.
    java "${brief_jvm[@]}" -cp "$jars/eclipse-jdt-core.jar" org.eclipse.jdt.internal.compiler.batch.Main \
        -8 -g -nowarn -proc:none -encoding UTF-8 -proceedOnError -bootclasspath ../empty -extdirs ../empty \
        -cp "$jars/icu4j.jar" -d ../classes @sources.txt >ecj.log 2>&1 || true
    [[ $(tail -n 1 ecj.log) == '2 problems (2 errors)' ]] || { cat ecj.log && exit 1; }
    (cd ojluni/src/main/resources && zip -qr "$shared/resources.zip" .)
    (cd luni/src/main/java && zip -qr "$shared/resources.zip" . -i '*.properties')
)

dex_icu() {
    unzip -q "$jars/icu4j.jar" '*.class' -d icu/classes
    dex icu/classes.dex icu/classes
    # Its data is copied as it is, already compressed.
    zip -q "$jars/icu4j.jar" --copy '*' -x '*.class' 'META-INF/*' --out icu.jar
    zip -qj icu.jar icu/classes.dex
}

echo "Building what the live ARTs share, in $shared"
download
build_tools
compile_class_library
dex core.dex classes --core-library
dex_icu
make -j"$(nproc)" -f "$recipe/shared.mk" SHARED="$shared"
