#!/usr/bin/env bash
# Runs the tests of the Rust API on 32-bit Arm, under qemu. It needs scripts/setup-cross.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=android/toolchain.sh
source android/toolchain.sh

target=armv7-unknown-linux-gnueabihf
out=$cross_folder/$target/release
use_arm_toolchain
# More optimisation would take longer than the tests do.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=1
build_with_api_tests "$target" stackbeat

# The NDK's compiler and the other one, in both encodings, with and without frame pointers and stubs.
gcc=arm-linux-gnueabihf-gcc
clang='clang --target=arm-linux-gnueabihf -march=armv7-a -fuse-ld=lld'
builds=(
    "$clang -mthumb -O2 -fno-omit-frame-pointer" "$clang -mthumb -Oz -fomit-frame-pointer -Wl,-Bsymbolic"
    "$clang -marm -O2 -fno-omit-frame-pointer" "$gcc -mthumb -O2 -Wl,-Bsymbolic" "$gcc -marm -O2" "$gcc -mthumb -O0"
)
shapes=(-Wall -Wextra -Werror -shared -fPIC tests/api/arm/shapes.c)
export SHAPES=
for number in "${!builds[@]}"; do
    ${builds[number]} "${shapes[@]}" -funwind-tables -o "$out/libshapes$number.so"
    SHAPES+=${SHAPES:+:}$out/libshapes$number.so
done
export SHAPES_WITH_DEBUG_FRAME=$out/libshapes-dwarf.so
$clang -mthumb -O2 -g -fno-unwind-tables "${shapes[@]}" -o "$SHAPES_WITH_DEBUG_FRAME"

export EMULATOR="qemu-arm-static -L /usr/arm-linux-gnueabihf"
# Of a blocked thread the kernel shows the emulator's registers, so those stacks need a real kernel.
# And unlike bionic, this glibc has no unwind tables for its allocator and its clock.
$EMULATOR "$out/api-tests" --skip on_demand --skip whole_in_libc --skip no_interrupted
$EMULATOR "$out/api-tests" on_demand::a_running_thread
# Otherwise signals land only where a block of instructions begins.
QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 $EMULATOR "$out/api-tests" no_interrupted
