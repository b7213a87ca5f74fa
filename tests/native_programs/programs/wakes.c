/* wakes SECONDS: bursts of work, each a tick long, with a random sleep between them, until so much CPU time
   is used. Prints the share of a burst's first half, by the kernel's ticks. */
#include "host.h"

static double ticked[2];

#define HALF(name, index) \
    NOINLINE void name(long steps) { \
        double before = ticked_cpu(); \
        spin(steps); \
        ticked[index] += ticked_cpu() - before; \
    }
HALF(after_waking, 0)
HALF(before_sleeping, 1)

int main(int argc, char **argv) {
    /* Where it is allowed, this keeps a busy machine from starting each burst on a tick. */
    sched_setscheduler(0, SCHED_RR, &(struct sched_param){.sched_priority = 1});
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    long steps = tick.tv_nsec * 0.5e-9 * steps_per_second();
    while (ticked[0] + ticked[1] < arg(argc, argv, 1, 0)) {
        after_waking(steps);
        before_sleeping(steps);
        usleep(rand() % (tick.tv_nsec / 1000));
    }
    truth("ticked_share", ticked[0] / (ticked[0] + ticked[1]));
}
