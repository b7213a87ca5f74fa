/* The entry point of a test program. */
int main(int, char **, char **);
void __libc_init(void *arguments, void *unused, typeof(main) *program, void *destructors)
    __attribute__((visibility("default")));

void enter_libc(void *arguments) {
    static void *no_destructors[8];
    __libc_init(arguments, 0, main, no_destructors);
}

__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n"
#ifdef __aarch64__
        "mov x29, 0\nmov x30, 0\nmov x0, sp\nb enter_libc\n"
#elif defined __arm__
        "mov r0, #0\nmov lr, r0\nmov r0, sp\nb enter_libc\n"
#else
        "xor %ebp, %ebp\nmov %rsp, %rdi\nand $-16, %rsp\ncall enter_libc\n"
#endif
);
