/* sandbox CALL early|late|launch [kill [COMMAND...]]: forbids one system call, before or after the
   profiler starts or for a command, and works on. */
#include "filter.h"

const bool starts_late = true;

BURNER(confined)

static void forbid(const char *name, unsigned verdict) {
#define NUMBER(call) !strcmp(name, #call) ? SYS_##call:
    int number = NUMBER(perf_event_open) NUMBER(timer_create) NUMBER(timer_settime)
        NUMBER(process_vm_readv) NUMBER(openat) -1;
    CHECK(number >= 0);
    forbid_call(number, verdict);
}

static void *worker(UNUSED void *unused) { return MEASURE(confined, 0.2), NULL; }

int main(int argc, char **argv) {
    if (ASKED("late")) profiler_start();
    forbid(argv[1], ASKED("kill") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    if (ASKED("launch")) return execvp(argv[4], argv + 4);
    if (ASKED("early")) profiler_start();
    join(spawn(worker, NULL));
}
