/* between_ticks [across]: works in bursts of half a tick of the kernel's, which lie between two ticks, or else
   across one. So the ticks charge it nothing, or twice its time. Prints its CPU time. */
#include "host.h"

static bool is_across;

NOINLINE double bursts(double amount) {
    struct timespec resolution;
    CHECK(!clock_getres(CLOCK_MONOTONIC_COARSE, &resolution));
    double tick = resolution.tv_nsec / 1e9, start = thread_cpu();
    while (thread_cpu() - start < amount) {
        /* Ticks come at multiples of their period. */
        double into_tick = wall() - (long)(wall() / tick) * tick;
        double begins = (is_across ? 0.75 : 0.125) * tick;
        rest(begins - into_tick + (begins < into_tick ? tick : 0));
        for (double until = wall() + tick / 2; wall() < until;) spin(1000);
    }
    await_ticks(3);
    return thread_cpu() - start;
}

int main(int argc, char **argv) {
    is_across = ASKED("across");
    /* Where it is allowed, this keeps the bursts in time on a busy machine too. Bursts across ticks
       would then take every tick from the tests beside this one. */
    if (!is_across) sched_setscheduler(0, SCHED_RR, &(struct sched_param){.sched_priority = 1});
    MEASURE(bursts, 0.2);
}
