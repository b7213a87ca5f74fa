//! What Rust cannot express: a jump that leaves no frame, variable arguments and hidden symbols.

use core::arch::{global_asm, naked_asm};

use crate::{exec, threads};

/// A thread's routine. It jumps to the host's, so that no frame of ours is in its stacks.
#[unsafe(naked)]
pub unsafe extern "C" fn start_thread() {
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {on_start}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        on_start = sym threads::on_thread_start,
    )
}

/// Defines a function that calls `$listed` with its first argument and a list of the rest. It lays
/// the five from registers below those on the stack, moving the return address out of the way.
macro_rules! listing {
    ($name:ident => $listed:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "sub rsp, 40",
                ".cfi_adjust_cfa_offset 40",
                "mov rax, [rsp + 40]",
                "mov [rsp], rax",
                ".cfi_offset rip, -48",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {listed}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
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
            concat!(".globl ", $name, "\n.hidden ", $name, "\n", $name, ":"),
            ".cfi_startproc",
            $($instruction,)*
            "ret",
            ".cfi_endproc",
        );
    };
}

private!("memcpy": "mov rax, rdi", "mov rcx, rdx", "rep movsb");
private!("memset": "mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8");
private!("bcmp": "xor eax, eax", "mov rcx, rdx", "repe cmpsb", "setne al");
private!("strlen": "mov rax, -1", "2: inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b");
