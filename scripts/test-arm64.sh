#!/usr/bin/env bash
# Runs the core tests on arm64 under qemu, with pointer authentication on. Arguments name other host
# tests to run. It needs `cargo build --release` and scripts/setup-cross.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=android/toolchain.sh
source android/toolchain.sh

if [[ $(uname -m) == aarch64 ]]; then
    echo "This machine is arm64, so \`cargo test\` runs all of these."
    exit 0
fi

# Left out are those that need what qemu's user mode lacks: exec, seccomp, perf events, namespaces,
# more than 32 timers, real timing, reuse of addresses, or raising a fault again with its details.
host_tests=(
    a_handler_that_blocks bad_frame_is blocked_fault_is errno_is_kept foreign_signal_with_the_default
    half_loaded handler_chain_a_later handler_chain_and in_apk loader_lock_backtrace loader_lock_dlopen
    loader_lock_exceptions loader_lock_malloc nested_altstack pointer_auth signal_frames
    silent_loss_a_deep timer_limit_a_thread_that_blocks vdso_stacks
)
(($# == 0)) || host_tests=("$@")

target=aarch64-unknown-linux-gnu
export EMULATED_LIBRARIES=$cross_folder/$target/release
(
    use_arm64_toolchain
    # Each build mostly keeps one core busy, and would lock a folder that they shared.
    cargo rustc --release --locked --manifest-path checks/Cargo.toml --target-dir "$cross_folder/checks" \
        --target "$target" -p stackbeat-preload -- -Clink-arg=-Wl,-z,defs,-z,now,-Bsymbolic,--build-id &
    build_with_api_tests "$target"
    wait $!
    cp "$cross_folder/checks/$target/release/libstackbeat_preload.so" "$EMULATED_LIBRARIES"
)

export EMULATOR="qemu-aarch64-static -cpu max,pauth-impdef=on,sve=off,sme=off -L /usr/aarch64-linux-gnu"
# Of a blocked thread the kernel shows the emulator's registers, so those stacks need a real kernel.
# shellcheck disable=SC2086 # It is a command with its options.
(($#)) || $EMULATOR "$EMULATED_LIBRARIES/api-tests" --skip on_demand
run_host_tests() { cargo test --release --locked --workspace --test host -- --include-ignored "$@"; }
run_host_tests "${host_tests[@]}"
# Otherwise signals land only where a block of instructions begins.
(($#)) || QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 run_host_tests missing_caller
