/* frame_loop PERIOD PERCENT SECONDS [cpu]: of every PERIOD of elapsed time, or of its own CPU time, that
   part goes to one function and the rest to another, until so much CPU time is used. Prints the first
   one's share of that time. */
#include "host.h"

static bool follows_cpu;

/* Polling the CPU clock would make the scheduler switch threads between ticks. So this follows the wall
   clock, and asks the CPU clock only after a pause that could hold another thread's turn. Such a pause
   is left out whole: a perf event's timer misses the cost of the switch, and with that counted here,
   enough switches would stretch the event's period to just that of the loop. */
static double own_time(void) {
    static double last, others, known_off_cpu;
    double time = wall(), pause = time - last;
    double away = pause > 10e-6 ? time - thread_cpu() - known_off_cpu : 0;
    if (away > 5e-6) known_off_cpu += away, others += away > pause ? away : pause;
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
