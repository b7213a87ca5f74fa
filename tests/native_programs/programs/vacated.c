/* Runs large.so, and then small.so in the upper part of its place. Where large.so began lies a page
   that vanishes just after the kernel has called it readable, as that of a library which another
   thread unloads can. A seccomp filter makes sure of that answer. A crash reporter is installed
   after the profiler. */
#include "filter.h"

/* The unwinder asks by `rt_sigprocmask` with no valid operation, and takes EINVAL for a yes. */
static void call_readable(void *page) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (uint32_t)-PAGE),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(uintptr_t)page, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install_filter(filter, sizeof filter / sizeof *filter);
}

static char *start_of(void *library) {
    Dl_info found;
    CHECK(dladdr(dlsym(library, "enter"), &found));
    return found.dli_fbase;
}

static void run(void *library) { ((double (*)(double))dlsym(library, "enter"))(0.05); }

int main(void) {
    install_crash_reporter();
    void *large = load("./large.so");
    char *vacated = start_of(large);
    run(large);
    /* A higher gap that was too small for large.so would take small.so. */
    for (int gaps = 64; gaps-- && (char *)mmap(NULL, 512 << 10, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) > vacated;) {}
    CHECK(!dlclose(large));
    if (mmap(vacated, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != vacated) return truth("distance", 0), 0;
    void *small = load("./small.so");
    truth("distance", (double)(start_of(small) - vacated));
    call_readable(vacated);
    run(small);
}
