/* Forks often, with so much memory that the kernel's copying of it takes most of the time. */
#include "host.h"

static NOINLINE void forks(void) {
    pid_t child = fork();
    if (!child) _exit(0);
    reap(child);
}

int main(void) {
    size_t bytes = 200 << 20;
    char *memory = fenced(bytes);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, bytes);
    REPEAT_FOR(0.2) forks();
}
