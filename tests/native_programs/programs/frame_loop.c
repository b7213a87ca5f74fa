/* frame_loop PERIOD PERCENT SECONDS [cpu]: of every PERIOD of elapsed time, or of its own CPU time, that
   part goes to one function and the rest to another, until so much CPU time is used. Prints the first
   one's share of that time. */
#include "host.h"

static bool follows_cpu;

/* Polling the CPU clock would make the scheduler switch threads between ticks. So this follows the wall
   clock, and asks the CPU clock only after a pause that could hold another thread's turn. */
static double own_time(void) {
    static double last, others;
    double time = wall();
    if (time - last > 10e-6) others = time - thread_cpu();
    return (last = time) - others;
}

static double now(void) { return follows_cpu ? own_time() : wall(); }

/* Returns its CPU time. */
#define PART(name) \
    NOINLINE double name(double until) { \
        double began = own_time(), ended = began; \
        for (; now() < until; ended = own_time()) spin(2000); \
        return ended - began; \
    }
PART(first_part)
PART(second_part)

int main(int argc, char **argv) {
    double period = arg(argc, argv, 1, 0), part = arg(argc, argv, 2, 0) / 100, first = 0, second = 0;
    follows_cpu = ASKED("cpu");
    /* Samples in step with the start of profiling then fall well inside the first part. */
    double start = now() - part * period / 3;
    for (; first + second < arg(argc, argv, 3, 0); start += period) {
        first += first_part(start + part * period);
        second += second_part(start + period);
    }
    truth("first_share", first / (first + second));
}
