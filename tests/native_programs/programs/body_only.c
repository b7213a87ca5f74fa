/* Calls, again and again, functions whose CFI describes only their bodies, as that of LLVM 14 and
   older does. One returns, and one ends in a tail call. With "tracked", they run under a frame
   that is found by x19, so that a walk must track every register. arm64 only. */
#include "host.h"

#define FUNCTION(name, last) \
    void name(void); \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n" #name ":\n.cfi_startproc\n" \
            "stp d9, d8, [sp, -64]!\nstp x29, x30, [sp, 16]\nstr x21, [sp, 32]\nstp x20, x19, [sp, 48]\n" \
            "add x29, sp, 16\nsub sp, sp, 512\n" \
            ".cfi_def_cfa w29, 48\n.cfi_offset w30, -40\n.cfi_offset w29, -48\n.cfi_offset w19, -8\n" \
            "bl innermost\n" \
            "add sp, sp, 512\nldp x29, x30, [sp, 16]\nmov w0, 1\nldp x20, x19, [sp, 48]\nldr x21, [sp, 32]\n" \
            "ldp d9, d8, [sp], 64\n" last "\n.cfi_endproc\n.size " #name ", . - " #name)

NOINLINE void innermost(void) { KEEP_FRAME(); }

FUNCTION(returning, "ret");
FUNCTION(jumping, "b innermost");

NOINLINE void outer(void) {
    for (int i = 0; i < 10000; i++) returning(), jumping();
    KEEP_FRAME();
}

void found_by_x19(void);
__asm__(".text\n.p2align 4\n.globl found_by_x19\n.type found_by_x19, %function\nfound_by_x19:\n.cfi_startproc\n"
        "stp x19, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset w19, -16\n.cfi_offset w30, -8\n"
        "mov x19, sp\n.cfi_def_cfa_register w19\nbl outer\n.cfi_def_cfa_register sp\n"
        "ldp x19, x30, [sp], 16\n.cfi_def_cfa_offset 0\n.cfi_restore w19\n.cfi_restore w30\n"
        "ret\n.cfi_endproc\n.size found_by_x19, . - found_by_x19");

int main(int argc, char **argv) {
    void (*call)(void) = ASKED("tracked") ? found_by_x19 : outer;
    REPEAT_FOR(0.5) call();
}
