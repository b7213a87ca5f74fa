//! What Rust cannot express: a jump that leaves no frame, variable arguments and hidden symbols.

use core::arch::{global_asm, naked_asm};

use crate::{exec, threads};

/// A thread's routine. It jumps to the host's, so that no frame of ours is in its stacks.
#[unsafe(naked)]
pub unsafe extern "C" fn start_thread() {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        "bl {on_start}",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        // A function's landing pad admits a jump only through x16 or x17.
        "mov x16, x0",
        "mov x0, x1",
        "br x16",
        ".cfi_endproc",
        on_start = sym threads::on_thread_start,
    )
}

/// Defines a function that calls `$listed` with its first argument and a list of the rest. It lays
/// the seven from registers below those on the stack.
macro_rules! listing {
    ($name:ident => $listed:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "mov x29, sp",
                "str x1, [sp, 24]",
                "stp x2, x3, [sp, 32]",
                "stp x4, x5, [sp, 48]",
                "stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {listed}",
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                listed = sym $listed,
            )
        }
    };
}

listing!(execl => exec::execv);
listing!(execlp => exec::execvp);
listing!(execle => exec::execle_listed);

/// Defines a function that the compiler calls by itself, for this library alone. libc's can be
/// interposed by code that locks, or by a sanitizer that would report our handlers.
macro_rules! private {
    ($name:literal: $($instruction:literal),*) => {
        global_asm!(
            concat!(".p2align 2\n.globl ", $name, "\n.hidden ", $name, "\n", $name, ":"),
            ".cfi_startproc",
            $($instruction,)*
            "ret",
            ".cfi_endproc",
        );
    };
}

// These two go from the end, by 16 bytes and then by one.
private!("memcpy":
    "2: cmp x2, 16", "b.lo 3f", "sub x2, x2, 16", "ldr q0, [x1, x2]", "str q0, [x0, x2]", "b 2b",
    "3: cbz x2, 4f", "sub x2, x2, 1", "ldrb w3, [x1, x2]", "strb w3, [x0, x2]", "b 3b", "4:"
);
private!("memset":
    "dup v0.16b, w1",
    "2: cmp x2, 16", "b.lo 3f", "sub x2, x2, 16", "str q0, [x0, x2]", "b 2b",
    "3: cbz x2, 4f", "sub x2, x2, 1", "strb w1, [x0, x2]", "b 3b", "4:"
);
private!("bcmp":
    "mov w3, 0",
    "2: cbz x2, 3f", "sub x2, x2, 1", "ldrb w3, [x0, x2]", "ldrb w4, [x1, x2]", "subs w3, w3, w4",
    "b.eq 2b", "3: mov w0, w3"
);
private!("strlen": "mov x1, x0", "mov x0, -1", "2: add x0, x0, 1", "ldrb w2, [x1, x0]", "cbnz w2, 2b");
