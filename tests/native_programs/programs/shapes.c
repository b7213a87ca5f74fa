/* shapes vdso|tiny|deep: spends its time in stacks that are hard to walk. */
#include "host.h"

NOINLINE void reads_clock(void) {
    for (double end = wall() + 0.4; wall() < end;) {}
}

NOINLINE long tiny(long steps) {
    while (steps-- > 0) __asm__ volatile("" : "+r"(steps));
    return steps;
}

NOINLINE long outer(long steps) {
    volatile long kept = tiny(steps);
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
    if (ASKED("tiny")) REPEAT_FOR(0.4) {
        /* Brief calls put samples into prologues and epilogues. The processor decides on which of their
           instructions an interrupt lands, so only a long call makes sure of some in the leaf. */
        for (long i = 0; i < 1000000; i++) outer(0);
        outer(2000000);
    }
}
