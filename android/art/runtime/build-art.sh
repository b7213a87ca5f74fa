#!/usr/bin/env bash
# build-art.sh 11|14 builds that ART into the current folder, next to the one that build-shared.sh filled.
set -euo pipefail
recipe=$(dirname "$0")
version=$1
art=$PWD
shared=$(realpath ../shared)
apt_state=$shared/apt
# shellcheck source=android/art/debian.sh
source "$recipe/../debian.sh"
# shellcheck source=android/art/runtime/tools.sh
source "$recipe/tools.sh"
# shellcheck source=android/art/runtime/edit.sh
source "$recipe/edit.sh"
[[ $version == 11 ]] && suite=bookworm || suite=trixie

download_libraries() {
    local packages=(android-lib{art,nativebridge,nativeloader} dexdump android-platform-system-core-headers
        android-lib{backtrace,base,cutils,log,utils,ziparchive}{,-dev})
    # ART 14 needs the C library of its own Debian release.
    [[ $version == 11 ]] || packages+=(libc6 libstdc++6 libgcc-s1 libatomic1 libbsd0 libtinyxml2-{11,dev})
    unpack_packages root "${packages[@]/%//$suite}"
    find {"$shared"/,}root/usr/lib/x86_64-linux-gnu/{,android} -maxdepth 1 -name '*.so*' -xtype f \
        ! -name 'libLLVM*' ! -name 'libclang*' -exec cp -P -t "$art/lib" {} +
    [[ $version == 11 ]] || "$recipe/patch-libart-14.sh" "$art/lib/libart.so.0"
}

download_source() {
    local patch
    debian source --download-only "android-platform-art/$suite" >/dev/null
    mkdir art
    tar -xf android-platform-art_"$version".*.orig.tar.xz -C art --strip-components=$((version == 11)) --exclude='*/test/[0-9]*'
    tar -xf android-platform-art_"$version".*.debian.tar.xz -C art
    grep '^[^#]' art/debian/patches/series | while read -r patch; do
        patch -s -p1 -d art <"art/debian/patches/$patch"
    done
    # libstdc++ is stricter about iterators than Android's libc++.
    sed -i -E 's/\bArenaVector<LiveInterval\*>::iterator/Scoped&/' art/compiler/optimizing/register_allocator_linear_scan.cc
    sed -i -E 's/(difference_type operator-\(const Iterator& rhs\)) \{/\1 const {/' art/dexlayout/dex_ir.h
    # ART has two classes of this name, and art.mk compiles them together.
    find art/compiler/jni/quick -type f -exec sed -i 's/\bCallingConvention\b/Quick&/g' {} +
    edit art/dex2oat/driver/compiler_driver.cc 's/if \(compile\)/if (compile && IS_WORTH_COMPILING(driver, dex_file, method_idx))/'
}

dex_class_library() {
    local members=()
    [[ $version == 11 ]] || members=("$recipe/members-14.txt")
    java_tool Fit "$shared/classes" fitted art "${members[@]}"
    dex fitted.dex fitted --core-library
    # Of two classes with one name, it keeps the first.
    java_tool com.android.dx.merge.DexMerger classes.dex fitted.dex "$shared/core.dex" >/dev/null
    # It writes the format's oldest version, in which interfaces have no default methods.
    edit classes.dex 's/\Adex\n035/dex\n038/'
    zip -qj "$shared/resources.zip" classes.dex --out "$art/framework/core.jar"
    ln "$shared/icu.jar" "$art/framework"
}

compile_boot_image() {
    dex2oat --dex-file="$art/framework/"{core,icu}.jar --base=0x60000000 --compiler-filter=speed \
        --generate-mini-debug-info --image="$art/framework/x86_64/boot.art" --oat-file="$art/framework/x86_64/boot.oat"
}

echo "Building ART $version in $art"
mkdir -p bin lib framework/x86_64 data/dalvik-cache/x86_64 work
cd work
download_libraries
download_source
make -j"$(nproc)" -f "$recipe/art.mk" SHARED="$shared" VERSION="$version"
dex_class_library
compile_boot_image
cd ..
rm -r work
