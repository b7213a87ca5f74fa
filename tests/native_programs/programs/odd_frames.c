/* Spends time under each kind of frame that an unwinder finds hard. */
#include "common.h"
#include <dlfcn.h>
#include <signal.h>

#define FOR_A_WHILE REPEAT_FOR(0.15)
#define TRAP_FLAG(change) __asm__ volatile("pushf; " change "q $8, (%%rsp); popf" ::: "cc")

NOINLINE void clobber_rbx(void) {
    __asm__ volatile("xor %%ebx, %%ebx" ::: "rbx");
    spin(200000);
}

void frame_in_rbx(void), frame_by_expression(void), without_cfi(void), bare_leaf(void);
__asm__(".text\n"
        ".type frame_in_rbx, @function\n"
        "frame_in_rbx: .cfi_startproc\n"
        "  push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
        "  mov %rsp, %rbx; .cfi_def_cfa_register rbx\n"
        "  sub $200, %rsp; and $-64, %rsp; call clobber_rbx\n"
        "  mov %rbx, %rsp; .cfi_def_cfa_register rsp\n"
        "  pop %rbx; .cfi_def_cfa_offset 8\n"
        "  ret; .cfi_endproc; .size frame_in_rbx, . - frame_in_rbx\n"

        ".type frame_by_expression, @function\n"
        "frame_by_expression: .cfi_startproc\n"
        "  mov %rsp, %rax; .cfi_def_cfa_register rax\n"
        "  sub $200, %rsp; and $-64, %rsp; mov %rax, 16(%rsp)\n"
        /* The CFA is the word at rsp + 16, plus 8. */
        "  .cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n"
        "  call clobber_rbx\n"
        "  mov 16(%rsp), %rsp; .cfi_def_cfa rsp, 8\n"
        "  ret; .cfi_endproc; .size frame_by_expression, . - frame_by_expression\n"

        ".type without_cfi, @function\n"
        "without_cfi: push %rbp; mov %rsp, %rbp; sub $64, %rsp; call clobber_rbx; leave; ret\n"
        ".size without_cfi, . - without_cfi\n"

        ".type bare_leaf, @function\n"
        "bare_leaf: mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret; .size bare_leaf, . - bare_leaf\n");

NOINLINE void calls_a_bare_leaf(void) { FOR_A_WHILE bare_leaf(); }

static void on_step(UNUSED int signal) { spin(20000); }

/* Samples seldom land on one short instruction, so this stops at each. */
NOINLINE void through_the_plt(void) {
    signal(SIGTRAP, on_step);
    FOR_A_WHILE {
        TRAP_FLAG("bts");
        volatile long result = labs(-1);
        (void)result;
        TRAP_FLAG("btr");
    }
}

NOINLINE void in_the_vdso(void) {
    struct timespec now;
    FOR_A_WHILE for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

static void on_alarm(UNUSED int signal) {
    clobber_rbx();
    KEEP_FRAME();
}

NOINLINE void in_a_handler(void) {
    signal(SIGALRM, on_alarm);
    FOR_A_WHILE raise(SIGALRM);
}

NOINLINE void in_a_late_library(void) {
    double (*gamma)(double) = (double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "tgamma");
    FOR_A_WHILE for (int i = 0; i < 10000; i++) gamma(i * 0.01);
}

int main(void) {
    through_the_plt();
    in_the_vdso();
    in_a_handler();
    in_a_late_library();
    FOR_A_WHILE frame_in_rbx();
    FOR_A_WHILE frame_by_expression();
    if (getenv("LD_PRELOAD")) return 0; /* libgcc cannot pass code with no CFI. */
    FOR_A_WHILE without_cfi();
    void (*volatile indirectly)(void) = calls_a_bare_leaf;
    indirectly();
    return 0;
}
