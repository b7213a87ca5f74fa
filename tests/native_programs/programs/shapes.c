/* shapes vdso|tiny|deep: spends its time in stacks that are hard to walk. */
#include "host.h"

NOINLINE void reads_clock(void) {
    for (double end = wall() + 0.4; wall() < end;) {}
}

NOINLINE long tiny(long x) {
    __asm__ volatile("" : "+r"(x));
    return x * 3 + 1;
}

NOINLINE long outer(long x) {
    volatile long kept = tiny(x);
    return kept;
}

NOINLINE void descend(int depth) {
    if (depth) descend(depth - 1);
    else burn(0.1);
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    if (ASKED("vdso")) reads_clock();
    if (ASKED("deep")) descend(5000);
    if (ASKED("tiny")) REPEAT_FOR(0.4) for (long i = 0; i < 1000000; i++) outer(i);
}
