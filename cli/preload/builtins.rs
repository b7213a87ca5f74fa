//! The functions that the compiler calls by itself, for this library alone. libc's can be interposed
//! by code that locks, or by a sanitizer that would report our handlers.

macro_rules! private {
    ($name:literal: $($instruction:literal),*) => {
        core::arch::global_asm!(
            concat!(".p2align 2\n.globl ", $name, "\n.hidden ", $name, "\n", $name, ":"),
            ".cfi_startproc",
            $($instruction,)*
            "ret",
            ".cfi_endproc",
        );
    };
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    private!("memcpy": "mov rax, rdi", "mov rcx, rdx", "rep movsb");
    private!("memset": "mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8");
    private!("bcmp": "xor eax, eax", "mov rcx, rdx", "repe cmpsb", "setne al");
    private!("strlen": "mov rax, -1", "2: inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b");
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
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
        "2: cbz x2, 3f", "sub x2, x2, 1", "ldrb w3, [x0, x2]", "ldrb w4, [x1, x2]",
        "subs w3, w3, w4", "b.eq 2b", "3: mov w0, w3"
    );
    private!("strlen":
        "mov x1, x0", "mov x0, -1", "2: add x0, x0, 1", "ldrb w2, [x1, x0]", "cbnz w2, 2b"
    );
}
