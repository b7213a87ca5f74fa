/* A program that knows nothing of Stackbeat, and does what services do. Its argument names the case. */
#include "host.h"
#include <dirent.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/time.h>

BURNER(in_parent)
BURNER(by_exit)
BURNER(by_quick_exit)
BURNER(in_grandchild)
BURNER(afterwards)

static void run_child(double (*work)(double), double amount, void (*leave)(int)) {
    pid_t child = fork();
    if (!child) work(amount), leave(0);
    CHECK(!reap(child));
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    CHECK(folder);
    while (readdir(folder)) count++;
    closedir(folder);
    return count - 2;
}

static void workers(void) {
    in_parent(0.1);
    run_child(by_exit, 0.1, exit);
    /* Less time than the logger takes to come round. */
    run_child(by_quick_exit, 0.03, _exit);
    CHECK(!chdir("/"));
    int descriptors = count_entries("/proc/self/fd");
    pid_t child = fork();
    if (!child) {
        /* It has its own files in place of its parent's. The logger may have one more open just now. */
        CHECK(count_entries("/proc/self/fd") <= descriptors + 1);
        run_child(in_grandchild, 0.1, exit);
        exit(0);
    }
    CHECK(!reap(child));
}

static void daemon_start(void) {
    if (fork()) _exit(0);
    CHECK(setsid() > 0 && !chdir("/"));
    for (int number = 3; number < 1024; number++) close(number);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    afterwards(0.8);
}

static volatile sig_atomic_t urgent_signals;
static void count_urgent(UNUSED int signal, siginfo_t *info, UNUSED void *context) {
    urgent_signals += info->si_code == SI_TKILL;
}

static NOINLINE double after_reset(double amount) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    return burn(amount);
}

static void own_signal(void) {
    handle(SIGURG, count_urgent, 0);
    afterwards(0.8);
    raise(SIGURG);
    CHECK(urgent_signals == 1);
    /* SIGPROF would kill this one. */
    run_child(after_reset, 0.05, _exit);
}

/* Each child ends just as the trace that follows the loss of its signal is opened. */
static void exit_in_restart(void) {
    for (int turn = 0; turn < 4; turn++) {
        pid_t child = fork();
        if (!child) {
            char current[64], earlier[64];
            snprintf(current, sizeof current, "app.%d.sbt", getpid());
            snprintf(earlier, sizeof earlier, "app.%d.earlier-1.sbt", getpid());
            by_exit(0.06);
            after_reset(0);
            while (access(earlier, F_OK) || access(current, F_OK)) continue;
            if (turn % 2) execve("/bin/true", (char *[]){"true", NULL}, NULL);
            _exit(0);
        }
        CHECK(!reap(child));
    }
}

static void *outlive_main(UNUSED void *argument) { return afterwards(0.2), NULL; }

static NOINLINE void use_much_stack(void) {
    volatile char room[1 << 20];
    for (size_t at = 0; at < sizeof room; at += 1024) room[at] = 1;
    dprintf(1, "exit handler\n");
}

static void main_leaves(void) {
    atexit(use_much_stack);
    spawn(outlive_main, NULL);
    pthread_exit(NULL);
}

static void sandbox(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_timer_create, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    in_parent(0.1);
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
    /* A thread outside the filter would be a way out of it. */
    CHECK(count_entries("/proc/self/task") == 1);
    afterwards(0.1);
    run_child(by_exit, 0.05, exit);
    CHECK(!system("exit 0"));
}

static void namespace(void) {
    in_parent(0.1);
    CHECK(!unshare(CLONE_NEWUSER));
    afterwards(0.3);
}

static void *end_at_once(void *argument) { return argument; }

static void *churn(UNUSED void *argument) {
    for (;;) free(strdup("text")), join(spawn(end_at_once, NULL));
    return NULL;
}

static void fork_storm(void) {
    spawn(churn, NULL);
    for (int round = 0; round < 200; round++) {
        pid_t child = fork();
        if (!child && round % 2) execl("/bin/true", "true", NULL);
        if (!child) _exit(0);
        CHECK(!reap(child));
    }
}

/* Runtimes install a crash handler only in place of the default, or pass crashes to what they found. */
static void crash_handlers(void) {
    struct sigaction found;
    CHECK(!sigaction(SIGSEGV, NULL, &found) && found.sa_handler == SIG_DFL);
    CHECK(errno == 0 && dlerror() == NULL);
}

static void every_signal(void) {
    for (int number = 1; number < NSIG; number++)
        if (number == SIGURG || number == SIGWINCH || number == SIGPROF) handle(number, count_urgent, 0);
    afterwards(0.8);
    after_reset(0.3);
}

static void brief_execs(void) {
    for (int round = 0; round < 8; round++) {
        pid_t child = fork();
        if (!child) by_exit(0.03), execle("/bin/sh", "sh", "-c", "exit $(($1 + $7))", "0", "1", "", "", "", "", "", "2", NULL, NULL);
        CHECK(reap(child) == 3 << 8);
    }
    CHECK(execv("/missing", (char *[]){"missing", NULL}) && errno == ENOENT);
    afterwards(0.8);
}

static void reused_descriptor(void) {
    CHECK(!close(2) && open("database", O_WRONLY | O_CREAT, 0600) == 2 && !rename("traces", "gone"));
    run_child(by_exit, 0.01, exit);
}

/* Every thread shows the main one's line. */
static void check_threads_agree(const char *entry) {
    char line[200];
    snprintf(line, sizeof line, "test $(for task in /proc/%d/task/*; do %s; done | sort -u | wc -l) = 1", getpid(), entry);
    CHECK(count_entries("/proc/self/task") == 2 && !system(line));
}

static void giving_up(void) {
    CHECK(!unsetenv("LD_PRELOAD") && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    check_threads_agree("grep NoNewPrivs $task/status");
    CHECK(!unshare(CLONE_NEWUSER) && !unshare(CLONE_NEWNET | CLONE_FS) && !chdir("/"));
    char ours[PATH_MAX], path[PATH_MAX];
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        snprintf(path, sizeof path, "/proc/self/task/%s/cwd", task->d_name);
        CHECK(task->d_name[0] == '.' || readlink(path, ours, sizeof ours) == 1);
    }
    int ends[2];
    CHECK(!pipe2(ends, O_NONBLOCK) && !syscall(436, ends[1], ends[1], 2));
    CHECK(read(ends[0], path, 1) == 0);
}

static void cancelled(void) {
    CHECK(!pthread_cancel(pthread_self()) && !unshare(CLONE_FS));
    _exit(0);
}

static void bare_exit(void) { syscall(SYS_exit, 7); }

static void strict(void) {
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    syscall(SYS_exit, 0);
}

/* From here on, any call of ours would kill. */
static void only_exit(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && execv("/missing", (char *[]){"missing", NULL}));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) && !unshare(CLONE_FS));
    for (volatile int step = 0; step < 500000000; step = step + 1) {}
}

static void namespace_after_failed_exec(void) {
    CHECK(execv("/missing", (char *[]){"missing", NULL}) && !unshare(CLONE_NEWUSER));
}

static void keep_user(UNUSED int number) { CHECK(!setuid(getuid())); }

static void setuid_in_handler(void) {
    signal(SIGALRM, keep_user);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (double end = wall() + 0.5; wall() < end;) keep_user(0);
}

static int confine_and_exit(UNUSED void *argument) { _exit(unshare(CLONE_FS)); }

/* As the first process of a namespace, it makes a child with the same pid, and runs no fork handler. */
static void same_pid(void) {
    static char stack[1 << 17];
    CHECK(getpid() == 1 && !reap(clone(confine_and_exit, stack + sizeof stack, CLONE_NEWPID | SIGCHLD, NULL)));
}

static void other_ends(void) {
    run_child(by_quick_exit, 0.03, quick_exit);
    pid_t child = fork();
    if (!child) by_exit(0.03), syscall(SYS_execve, "/bin/true", (char *[]){"true", NULL}, NULL);
    CHECK(!reap(child));
    in_parent(0.03);
    CHECK(!daemon(1, 1));
}

int main(UNUSED int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), 0
    CASE(workers);
    CASE(daemon_start);
    CASE(own_signal);
    CASE(exit_in_restart);
    CASE(main_leaves);
    CASE(sandbox);
    CASE(namespace);
    CASE(fork_storm);
    CASE(crash_handlers);
    CASE(every_signal);
    CASE(brief_execs);
    CASE(reused_descriptor);
    CASE(giving_up);
    CASE(cancelled);
    CASE(bare_exit);
    CASE(strict);
    CASE(only_exit);
    CASE(namespace_after_failed_exec);
    CASE(setuid_in_handler);
    CASE(same_pid);
    CASE(other_ends);
    return 2;
}
