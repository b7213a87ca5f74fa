/* blocks_often STRETCH SECONDS [take]: works for a stretch with our signal blocked, then for one in the open,
   and so on. With `take`, it takes a pending signal before it unblocks. Prints the CPU time in the open, by
   whichever clock says more, and how far the two clocks moved against each other. */
#include "host.h"

static double least_lead = 1e9, most_lead = -1e9;

INLINE void work_for(double stretch) {
    for (double end = ticked_cpu() + stretch; ticked_cpu() < end;) {
        await_ticks(1);
        double lead = thread_cpu() - ticked_cpu();
        if (lead < least_lead) least_lead = lead;
        if (lead > most_lead) most_lead = lead;
    }
}

NOINLINE void in_the_open(double stretch) { work_for(stretch); }

int main(int argc, char **argv) {
    double stretch = arg(argc, argv, 1, 0), exact = 0, ticked = 0;
    uint64_t set = 1ull << (SAMPLING_SIGNAL - 1);
    /* This outgrows a new thread's first ticks, and notes the clocks at each. */
    for (int tick = 0; tick < 9; tick++) work_for(1e-6);
    while (ticked < arg(argc, argv, 2, 0)) {
        mask(SIG_BLOCK, SAMPLING_SIGNAL);
        work_for(stretch);
        if (ASKED("take")) syscall(SYS_rt_sigtimedwait, &set, NULL, &(struct timespec){}, sizeof set);
        mask(SIG_UNBLOCK, SAMPLING_SIGNAL);
        exact -= thread_cpu(), ticked -= ticked_cpu();
        in_the_open(stretch);
        exact += thread_cpu(), ticked += ticked_cpu();
    }
    truth("in_the_open", exact > ticked ? exact : ticked);
    truth("drift", most_lead - least_lead);
}
