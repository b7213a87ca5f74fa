/* sent_faults [reporter] [racing]: blocks SIGSEGV and SIGBUS, is sent them, and waits for them. */
#include "host.h"

/* The profiler's own threads must inherit the block. */
const bool starts_late = true;

static const int SIGNALS[] = {SIGSEGV, SIGBUS};
static sigset_t both;

/* Takes both signals, each of which `sender` must have sent once with `kill` or `tgkill`. */
static void take_both(pid_t sender) {
    sigset_t missing = both;
    for (siginfo_t info; !sigisemptyset(&missing);) {
        if (sigtimedwait(&both, &info, &(struct timespec){0}) < 0) continue;
        CHECK(sigismember(&missing, info.si_signo) && info.si_code == SI_USER && info.si_pid == sender);
        sigdelset(&missing, info.si_signo);
    }
}

/* To the whole process, if `tid` is 0. */
static void send_both(pid_t pid, pid_t tid) {
    for (int i = 0; i < 2; i++) CHECK(!(tid ? tgkill(pid, tid, SIGNALS[i]) : kill(pid, SIGNALS[i])));
}

static BURNER(afterwards)

static void *leave_pending(UNUSED void *unused) {
    send_both(getpid(), 0);
    send_both(getpid(), gettid());
    burn(0.1);
    /* The thread's own two come first, and then the process's. */
    take_both(getpid()), take_both(getpid());
    return NULL;
}

/* Another process sends them at any moment, and this thread is not the main one. */
static void *race(UNUSED void *unused) {
    int asks[2];
    CHECK(!pipe(asks));
    pid_t tid = gettid(), sender = fork();
    char ask = 0;
    if (!sender) {
        close(asks[1]);
        for (ssize_t got; (got = read(asks[0], &ask, 1));)
            if (got > 0) spin(rand() % 100000), send_both(getppid(), rand() % 2 * tid);
        _exit(0);
    }
    for (double end = thread_cpu() + 0.5; thread_cpu() < end;) {
        CHECK(write(asks[1], &ask, 1) == 1);
        take_both(sender);
    }
    CHECK(!close(asks[1]) && !reap(sender));
    return NULL;
}

int main(int argc, char **argv) {
    sigemptyset(&both);
    for (int i = 0; i < 2; i++) sigaddset(&both, SIGNALS[i]), mask(SIG_BLOCK, SIGNALS[i]);
    profiler_start();
    if (ASKED("reporter")) install_crash_reporter();
    join(spawn(ASKED("racing") ? race : leave_pending, NULL));
    afterwards(0.1);
    CHECK(sigtimedwait(&both, &(siginfo_t){0}, &(struct timespec){0}) < 0);
}
