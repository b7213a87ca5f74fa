/* drains [young]: a new thread works with our signal blocked, takes the signal with the system call behind
   sigwait, and then works in the open. Prints the CPU time of the second part. */
#include "host.h"
#include <sys/syscall.h>

BURNER(hidden)
BURNER(in_the_open)

static void *drain(void *is_young) {
    if (!is_young) outgrow_first_ticks();
    mask(SIG_BLOCK, SAMPLING_SIGNAL);
    hidden(0.3);
    uint64_t set = 1ull << (SAMPLING_SIGNAL - 1);
    CHECK(syscall(SYS_rt_sigtimedwait, &set, NULL, &(struct timespec){}, sizeof set) == SAMPLING_SIGNAL);
    mask(SIG_UNBLOCK, SAMPLING_SIGNAL);
    truth("in_the_open", in_the_open(0.1));
    return NULL;
}

int main(int argc, char **argv) { join(spawn(drain, (void *)(long)ASKED("young"))); }
