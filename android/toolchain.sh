# shellcheck shell=bash
# To be sourced, in the project's root. Finds the tools that build for Android and for Linux on Arm.

android_api=24
android_targets=(aarch64-linux-android armv7-linux-androideabi x86_64-linux-android)
cross_folder=$PWD/target/cross

# The name of a Rust target's ABI on Android.
abi_of() {
    case $1 in
    aarch64-*) echo arm64-v8a ;;
    armv7-*) echo armeabi-v7a ;;
    *) echo x86_64 ;;
    esac
}

# Whether the rustc on the path has its library's sources, and that library built for these targets.
rust_has() {
    local part libraries
    libraries=$(rustc --print sysroot)/lib/rustlib
    for part in "$@"; do
        [[ -d $libraries/$part ]] || return 1
    done
}

# Puts a Rust on the path that has these parts: targets, or `src` for the library's sources.
use_rust_with() {
    rust_has "$@" && return
    local version=1.89.0 part
    local prefix=${STACKBEAT_CROSS_RUST:-${XDG_CACHE_HOME:-$HOME/.cache}/stackbeat/rust-$version}
    if [[ ! -e $prefix/complete ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "This Rust cannot build for every target. Install them, or else micromamba:" >&2
            for part in "$@"; do
                if [[ $part == src ]]; then part="component add rust-src"; else part="target add $part"; fi
                echo "    rustup $part" >&2
            done
            return 1
        fi
        echo "This Rust lacks a target, so Rust $version is installed from conda-forge into $prefix" >&2
        local packages=(rust rust-src)
        for part in {aarch64,x86_64}-{linux-android,unknown-linux-gnu}; do packages+=("rust-std-$part"); done
        rm -rf "$prefix"
        # Its dependencies are a C compiler and a libc, which the system has.
        micromamba create --yes --quiet --no-deps --prefix "$prefix" --channel conda-forge "${packages[@]/%/=$version}" >&2
        touch "$prefix/complete"
    fi
    export PATH=$prefix/bin:$PATH
    set_for "$(uname -m)-unknown-linux-gnu" LINKER cc
    # conda-forge has no library for 32-bit Arm. Each build mostly keeps one core busy.
    local builds=() build
    for part in "$@"; do
        rust_has "$part" && continue
        echo "Rust's library for $part is built from its sources, into $prefix" >&2
        android/check/build-std.sh "$part" &
        builds+=($!)
    done
    for build in "${builds[@]}"; do wait "$build"; done
}

# set_for TARGET KEY VALUE sets one of cargo's options for a target.
set_for() {
    export "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$1")_$2=$3"
}

# Prints the folder of the NDK's compilers, if there is one: the NDK named, or else the SDK's newest.
find_ndk() {
    local ndk=${ANDROID_NDK_HOME:-${ANDROID_NDK_ROOT:-}} sdk=${ANDROID_HOME:-${ANDROID_SDK_ROOT:-$HOME/Android/Sdk}}
    if [[ -z $ndk ]]; then
        ndk=$({ compgen -G "$sdk/ndk/*" || true; } | sort -V | tail -n 1)
        [[ -n $ndk ]] || return 0
    fi
    compgen -G "$ndk/toolchains/llvm/prebuilt/*/bin" || {
        echo "$ndk is not an NDK: it has no toolchains/llvm/prebuilt" >&2
        return 1
    }
}

# Readies cargo for all Android targets. Sets `ndk`, which is empty for the check toolchain.
use_android_toolchain() {
    ndk=$(find_ndk)
    # Unwinders before Android 10 misread a library whose first segment is not its code.
    local options=(-zdefs -zmax-page-size=16384 --build-id=sha1 --no-rosegment -soname=libstackbeat.so)
    local target libraries
    if [[ -n $ndk ]]; then
        use_rust_with "${android_targets[@]}"
        for target in "${android_targets[@]}"; do
            set_for "$target" LINKER "$ndk/${target/armv7/armv7a}$android_api-clang"
            set_for "$target" RUSTFLAGS "${options[*]/#/-Clink-arg=-Wl,}"
        done
        return
    fi
    use_rust_with "${android_targets[@]}" src
    options+=(-latfork)
    for target in "${android_targets[@]}"; do
        # Relative, since cargo splits the flags at spaces.
        libraries=target/cross/check/$target
        android/check/build.sh "${target%%-*}" "$libraries"
        set_for "$target" LINKER rust-lld
        set_for "$target" RUSTFLAGS "-Clinker-flavor=ld.lld -Lnative=$libraries ${options[*]/#/-Clink-arg=}"
    done
}

use_arm64_toolchain() {
    use_rust_with aarch64-unknown-linux-gnu
    set_for aarch64-unknown-linux-gnu LINKER aarch64-linux-gnu-gcc
}

# Our code is Thumb, as on Android. Rust's library stays Arm code, so stacks pass through both.
use_arm_toolchain() {
    use_rust_with armv7-unknown-linux-gnueabihf
    set_for armv7-unknown-linux-gnueabihf LINKER arm-linux-gnueabihf-gcc
    set_for armv7-unknown-linux-gnueabihf RUSTFLAGS '-Ctarget-feature=+thumb-mode -Cforce-unwind-tables=yes'
}

# Builds a package for a target, libstackbeat.so unless another is named, and with it tests/api as
# `api-tests`. cargo would first build every crate that any test needs, which takes longer than all the rest.
build_with_api_tests() {
    local target=$1 package=${2:-stackbeat-capi} artifacts crate externs=() linker flags loader=linker64
    artifacts=$(cargo build --release --locked --target-dir "$cross_folder" --target "$target" \
        -p "$package" --message-format json-render-diagnostics)
    for crate in libc stackbeat stackbeat_format; do
        externs+=(--extern "$crate=$(grep -o "[^\"]*/$target/release/\(deps/lib$crate-[0-9a-f]*\|lib$crate\)\.rlib" <<<"$artifacts")")
    done
    linker=CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")_LINKER
    flags=${linker%LINKER}RUSTFLAGS
    read -ra flags <<<"${!flags:-}"
    if [[ ${!linker} == rust-lld ]]; then
        [[ $target != armv7-* ]] || loader=linker
        flags+=("-Clink-args=-l:start.o --dynamic-linker=/system/bin/$loader")
    fi
    rustc --edition 2024 --test --crate-name api tests/api/main.rs --target "$target" -Copt-level=1 \
        -Clinker="${!linker}" "${flags[@]}" "${externs[@]}" -o "$cross_folder/$target/release/api-tests" \
        -Ldependency="$cross_folder/$target/release/deps" -Ldependency="$cross_folder/release/deps"
}
