/* Shared by the hosts. Each checks what only it can see, and prints what it measured as
   "truth NAME NUMBER". */
#pragma once
#include "common.h"
#include "stackbeat.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define PAGE ((size_t)getpagesize())
#define FAIL(...) (dprintf(2, "%s:%d: ", __FILE__, __LINE__), dprintf(2, __VA_ARGS__), _exit(99))
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not so: %s (errno %d)\n", #condition, errno))
#define MUST(call) ((call) == STACKBEAT_OK ? (void)0 : FAIL("%s\n", stackbeat_last_error()))
/* Whether the word is one of the program's arguments. */
#define ASKED(word) has_word(argc, argv, word)
/* That of a profiler with default options. */
#define SAMPLING_SIGNAL (is_embedded() ? SIGURG : SIGPROF)
/* A function that burns CPU time under its own name, and returns how much. */
#define BURNER(name) \
    NOINLINE double name(double amount) { double used = burn(amount); KEEP_FRAME(); return used; }

/* From embed.c. The first does nothing unless $EMBED is set. */
void profiler_start(void);
stackbeat_config profiler_config(const char *path);

static inline bool is_embedded(void) { return getenv("EMBED"); }

static inline bool has_word(int argc, char **argv, const char *word) {
    while (--argc > 0)
        if (!strcmp(argv[argc], word)) return true;
    return false;
}

static inline void truth(const char *name, double value) {
    dprintf(1, "truth %s %.6f\n", name, value);
}

/* Works until that many of the kernel's ticks have met the thread. */
INLINE void await_ticks(int count) {
    while (count--)
        for (double before = ticked_cpu(); ticked_cpu() == before;) spin(50000);
}

/* A new thread's first eight samples weigh a tick each, and later ones follow its CPU clock. */
INLINE void outgrow_first_ticks(void) { await_ticks(9); }

/* Uses at least that many CPU seconds, and returns how many. It reads the CPU clock seldom, because on
   a busy machine each reading can end the thread's turn before a tick has met it. All but brief work
   ends just after a tick, so that the samples for it are taken inside it. */
INLINE double burn(double amount) {
    double start = thread_cpu(), used;
    for (long done = 0, steps = 500000; (used = thread_cpu() - start) < amount; done += steps) {
        if (done) steps = 500000 + 0.7 * (amount - used) * done / used;
        spin(steps);
    }
    if (amount >= 0.02) await_ticks(1);
    return thread_cpu() - start;
}

/* Runs a BURNER so that its weight follows the thread's CPU clock, and prints that time. */
#define MEASURE(name, amount) (outgrow_first_ticks(), truth(#name, name(amount)))

/* The seconds that a thread has waited for a CPU, from its folder in /proc. */
static inline double queued_in(const char *folder) {
    char text[100];
    snprintf(text, sizeof text, "%s/schedstat", folder);
    int file = open(text, O_RDONLY);
    ssize_t length = read(file, text, sizeof text - 1);
    CHECK(length > 0 && !close(file));
    text[length] = 0;
    return atof(strchr(text, ' ')) / 1e9;
}
static inline double queued(void) { return queued_in("/proc/thread-self"); }

/* Sleeps through signals. */
static inline void rest(double amount) {
    double end = wall() + amount;
    struct timespec until = {(time_t)end, (long)((end - (time_t)end) * 1e9)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {}
}

static inline pthread_t spawn(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, routine, argument));
    return thread;
}

static inline void join(pthread_t thread) { CHECK(!pthread_join(thread, NULL)); }

/* Returns the child's wait status. */
static inline int reap(pid_t child) {
    int status;
    CHECK(child > 0);
    while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
    return status;
}

static inline void mask(int how, int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK(!pthread_sigmask(how, &set, NULL));
}

static inline sigset_t block_all(void) {
    sigset_t all;
    sigfillset(&all);
    CHECK(!pthread_sigmask(SIG_BLOCK, &all, NULL));
    return all;
}

/* Returns the action that it replaced. */
static inline struct sigaction handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, old;
    CHECK(!sigaction(signal, &action, &old));
    return old;
}

static inline void report_crash(int signal, UNUSED siginfo_t *info, UNUSED void *context) {
    FAIL("the crash reporter saw signal %d\n", signal);
}

/* From then on, any fault that reaches the host fails it. */
static inline void install_crash_reporter(void) { handle(SIGSEGV, report_crash, 0), handle(SIGBUS, report_crash, 0); }

/* Memory with a page on either side that faults. */
static inline char *fenced(size_t bytes) {
    char *start = mmap(NULL, bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && !mprotect(start + PAGE, bytes, PROT_READ | PROT_WRITE));
    return start + PAGE;
}

static inline void *load(const char *library) {
    void *loaded = dlopen(library, RTLD_NOW);
    if (!loaded) FAIL("%s\n", dlerror());
    return loaded;
}

/* Of the lines that start with `key`: the number that follows the first, or else how many there are. */
static inline long scan(const char *path, const char *key, bool counts) {
    FILE *file = fopen(path, "re");
    CHECK(file);
    char line[512];
    long found = 0;
    while ((counts || !found) && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) found += counts ? 1 : atol(line + strlen(key));
    fclose(file);
    return found;
}
static inline long own_status(const char *key) { return scan("/proc/thread-self/status", key, false); }
