#!/usr/bin/env bash
# test.sh PART builds or runs tests.
#
#   build              installs what `make test` needs, and builds. The other parts, but for `all`, come after it
#   core               `make test`: the workspace's tests, the handlers' safety and the order of imports
#   art                the tests on live ARTs, which the first run builds
#   node               those that need Node.js or a browser
#   arm                the Rust API on 32-bit Arm, under qemu
#   arm64 [TEST...]    the Rust API, native programs and a JVM on arm64, under qemu; or only these tests of native programs
#   all                `make test-all`: all of these, android/test.sh and checks/packages.sh
source "$(dirname "$0")/../android/toolchain.sh"
cd "$project"

# Always for the whole workspace, since another choice of packages turns on other features and builds all over.
cargo_test=(cargo test --release --locked --workspace --no-fail-fast)

# Runs a command that installs tools, and meanwhile builds the tests, the libraries and the command.
build_during() {
    # In one call, since the tests' dependencies turn on features, and a plain build would be done over.
    local build=(cargo build --release --locked --workspace --lib --bins --tests --examples)
    setup build
    head_start "${build[@]}"
    "$@"
    echo "Building the tests" >&2
    wait
    "${build[@]}"
    java/build.sh
}

# Starts a build that is run again later. An install can replace the linker under it, so its errors do not count.
head_start() {
    "$@" &>/dev/null &
    trap 'jobs -pr | xargs -r kill 2>/dev/null || true' EXIT
}

build_arts() {
    [[ $(uname -m) != x86_64 ]] || { android/art/runtime.sh 14 && android/art/runtime.sh 11; } >/dev/null
}

install_all() {
    scripts/setup-art.sh --runtimes
    head_start build_arts
    setup all
}

# run_named "FILTER..." COMMAND... runs the tests that match. A filter that matches none is an error.
run_named() {
    local filter filters tests
    read -rd '' -a filters <<<"$1" || true
    tests=$("${@:2}" --list)
    for filter in "${filters[@]}"; do
        grep -q "$filter.*: test$" <<<"$tests" || fail "No test matches $filter"
    done
    "${@:2}" "${filters[@]}"
}

# Otherwise qemu lets signals land only where a block of instructions begins.
single_stepping() { QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 "$@"; }

part_build() { build_during setup tests; }

part_core() {
    # Many tests sleep, and none needs the machine to itself.
    RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((2 * $(nproc)))} "${cargo_test[@]}"
    checks/handler-safety/run.sh
    checks/layers.py
}

part_art() {
    scripts/setup-art.sh
    build_arts
    "${cargo_test[@]}" --test art
}

part_node() {
    setup node
    "${cargo_test[@]}" --test node --test browser
}

part_arm() {
    setup cross
    target=armv7-unknown-linux-gnueabihf
    out=$cross_folder/$target/release
    use_rust_with "$target"
    set_for "$target" LINKER arm-linux-gnueabihf-gcc
    # Our code is Thumb, as on Android. Rust's library stays Arm code, so stacks pass through both.
    set_for "$target" RUSTFLAGS '-Ctarget-feature=+thumb-mode -Cforce-unwind-tables=yes'
    # More optimisation would take longer than the tests do.
    export CARGO_PROFILE_RELEASE_OPT_LEVEL=1
    build_api_tests "$target"

    # The NDK's compiler and the other one, in both encodings, with and without frame pointers and stubs.
    gcc=arm-linux-gnueabihf-gcc
    clang='clang --target=arm-linux-gnueabihf -march=armv7-a -fuse-ld=lld'
    builds=(
        "$clang -mthumb -O2 -fno-omit-frame-pointer" "$clang -mthumb -Oz -fomit-frame-pointer -Wl,-Bsymbolic"
        "$clang -marm -O2 -fno-omit-frame-pointer" "$gcc -mthumb -O2 -Wl,-Bsymbolic" "$gcc -marm -O2" "$gcc -mthumb -O0"
    )
    shapes=(-Wall -Wextra -Werror -shared -fPIC tests/rust_api/arm/shapes.c)
    export SHAPES=
    for number in "${!builds[@]}"; do
        ${builds[number]} "${shapes[@]}" -funwind-tables -o "$out/libshapes$number.so"
        SHAPES+=${SHAPES:+:}$out/libshapes$number.so
    done
    export SHAPES_WITH_DEBUG_FRAME=$out/libshapes-dwarf.so
    $clang -mthumb -O2 -g -fno-unwind-tables "${shapes[@]}" -o "$SHAPES_WITH_DEBUG_FRAME"

    emulator=(qemu-arm-static -L /usr/arm-linux-gnueabihf)
    export EMULATOR=${emulator[*]}
    api_tests=("${emulator[@]}" "$out/api-tests")
    # Of a blocked thread the kernel shows the emulator's registers, so those stacks need a real kernel.
    # And unlike bionic, this glibc has no unwind tables for its allocator and its clock.
    "${api_tests[@]}" --skip on_demand --skip whole_in_libc --skip no_interrupted
    run_named on_demand::a_running_thread "${api_tests[@]}"
    single_stepping run_named no_interrupted "${api_tests[@]}"
}

build_for_arm64() (
    use_rust_with "$target"
    set_for "$target" LINKER aarch64-linux-gnu-gcc
    # Each build mostly keeps one core busy, and would lock a folder that they shared.
    cargo rustc --release --locked --manifest-path checks/Cargo.toml --target-dir "$cross_folder/checks" \
        --target "$target" -p stackbeat-preload -- -Clink-arg=-Wl,-z,defs,-z,now,-Bsymbolic,--build-id &
    build_api_tests "$target" -p stackbeat-capi --lib
    wait $!
    cp "$cross_folder/checks/$target/release/libstackbeat_preload.so" "$EMULATED_LIBRARIES"
)

part_arm64() {
    [[ $(uname -m) != aarch64 ]] || { echo "This machine is arm64, so \`make test\` runs all of these." && return; }
    setup cross
    target=aarch64-unknown-linux-gnu
    export EMULATED_LIBRARIES=$cross_folder/$target/release
    build_for_arm64

    # With pointer authentication on.
    emulator=(qemu-aarch64-static -cpu "max,pauth-impdef=on,sve=off,sme=off" -L /usr/aarch64-linux-gnu)
    export EMULATOR=${emulator[*]}
    native_tests=("${cargo_test[@]}" --test native_programs -- --include-ignored)
    if (($#)); then
        run_named "$*" "${native_tests[@]}"
        return
    fi
    # Of a blocked thread the kernel shows the emulator's registers, so those stacks need a real kernel.
    "${emulator[@]}" "$EMULATED_LIBRARIES/api-tests" --skip on_demand
    # Left out are those that need what qemu's user mode lacks: exec, seccomp, perf events, namespaces,
    # more than 32 timers, real timing, reuse of addresses, or raising a fault again with its details.
    run_named "a_handler_that_blocks a_bad_frame_is errno_is_kept sigprof_with_the_default half_loaded
        a_later_crash_reporter a_tracers_faults a_library_in_an_apk backtrace_and_dl_iterate dlopen_never
        exceptions_never malloc_never room_for_one_signal pointer_auth signal_frames past_the_depth_limit
        a_thread_that_blocks_the_signal vdso_stacks" "${native_tests[@]}"
    single_stepping run_named no_caller_goes_missing "${native_tests[@]}"
    setup arm64-jdk 21 trixie
    run_named "tomcats_stacks no_frame_is_missing two_handlers freeze_and_thaw" "${cargo_test[@]}" --test java --
}

part_all() {
    build_during install_all
    for part in core art node arm arm64; do run_part "$part"; done
    android/test.sh
    for part in old-glibc dist install; do checks/packages.sh "$part"; done
}

run_part "$@"
