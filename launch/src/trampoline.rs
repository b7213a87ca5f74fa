//! Functions that call a hook and then jump on, so that they leave no frame. A thread's stacks then
//! hold nothing of ours, and `dlsym`, which goes by its return address, sees its real caller.

/// Defines such a function. The hook is an `extern "C" fn(&mut [usize; 2]) -> usize`, which may change
/// the first two arguments, and returns where to jump.
#[macro_export]
macro_rules! trampoline {
    ($(#[$attribute:meta])* $name:ident => $hook:path) => {
        /// # Safety
        /// As for the function that the hook returns.
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov rdi, rsp",
                "call {hook}",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                hook = sym $hook,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                ".cfi_startproc",
                // `bti c`, in a form that every assembler takes.
                "hint 34",
                "stp x29, x30, [sp, -32]!",
                ".cfi_def_cfa_offset 32",
                ".cfi_offset x29, -32",
                ".cfi_offset x30, -24",
                "mov x29, sp",
                "stp x0, x1, [sp, 16]",
                "add x0, sp, 16",
                "bl {hook}",
                // A function's landing pad admits a jump only through x16 or x17.
                "mov x16, x0",
                "ldp x0, x1, [sp, 16]",
                "ldp x29, x30, [sp], 32",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                hook = sym $hook,
            );
            // r2 only keeps the stack aligned.
            #[cfg(target_arch = "arm")]
            core::arch::naked_asm!(
                "push {{r0, r1, r2, lr}}",
                "mov r0, sp",
                "bl {hook}",
                "mov r12, r0",
                "pop {{r0, r1, r2, lr}}",
                "bx r12",
                hook = sym $hook,
            );
        }
    };
}
