/* host MEASURE SECONDS FRAMES THREADS: the program that each profiler is measured in. One thread
   works under FRAMES frames while the others sleep. It prints lines of "name value".

   handler  times whichever SIGURG or SIGPROF handler is installed, on the profiler's own signals
   warm     the same, but every tenth signal is handled many times more, and those are timed
   cpu      finds the CPU time that is not the program's own work
   idle     counts wake-ups while the program sleeps

   If $PROFILER_IS_PARENT is set, the parent's CPU time and wake-ups count too. */
#include "common.h"
#include "profilers.h"
#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

void call_under(int frames, void (*leaf)(int));

enum { MAX_SAMPLES = 20000, WARM_REPEATS = 50 };
/* Untimed, so that a profiler has touched its buffers' pages, as in any longer run. */
enum { SETTLING_SIGNALS = 40, SETTLING_REPEATS = 7 };
/* A shorter step is the loop itself. A longer one is the hypervisor's doing. */
static const double SHORTEST_GAP = 300e-9, LONGEST_GAP = 1e-3;

static double duration, seconds_per_tick;
static pid_t parent;

/* The cheapest clock that waits for earlier instructions. */
INLINE uint64_t now(void) {
#ifdef __x86_64__
    return ticks();
#else
    uint64_t count;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}

/* With no call, which would deepen the stack. */
INLINE void spin_for(double length) {
    for (uint64_t end = now() + length / seconds_per_tick; now() < end;) spin(200000);
}

/* As the kernel has it, because `record` interposes libc's sigaction. */
typedef void (*handler_fn)(int, siginfo_t *, void *);
static struct { handler_fn handler; unsigned long flags; void *restorer; uint64_t mask; } action;
static handler_fn profiler;
static double costs[MAX_SAMPLES];
static volatile int timed_count;
static long repeats, signals;

static void timed(int signal, siginfo_t *info, void *context) {
    uint64_t start = now();
    profiler(signal, info, context);
    if (++signals <= SETTLING_SIGNALS) {
        for (int i = 0; i < SETTLING_REPEATS; i++) profiler(signal, info, context);
        return;
    }
    if (repeats) {
        if (signals % 10) return;
        start = now();
        for (long i = 0; i < repeats; i++) profiler(signal, info, context);
    }
    uint64_t cost = now() - start;
    if (timed_count < MAX_SAMPLES) costs[timed_count++] = (double)cost / (repeats ? repeats : 1);
}

/* Hides the stopwatch, as Stackbeat stops sampling once it sees that its handler was replaced. */
int sigaction(int signal, const struct sigaction *new, struct sigaction *old) {
    static typeof(sigaction) *next;
    if (!next) next = dlsym(RTLD_NEXT, "sigaction");
    int result = next(signal, new, old);
    if (!result && old && old->sa_sigaction == timed) old->sa_sigaction = profiler;
    return result;
}

static NOINLINE void time_handler(UNUSED int left) {
    syscall(SYS_rt_sigaction, SIGURG, NULL, &action, 8);
    int signal = (uintptr_t)action.handler > 1 ? SIGURG : SIGPROF;
    syscall(SYS_rt_sigaction, signal, NULL, &action, 8);
    profiler = action.handler;
    if ((uintptr_t)profiler <= 1) fputs("no handler is installed\n", stderr), exit(1);
    action.handler = timed;
    syscall(SYS_rt_sigaction, signal, &action, NULL, 8);
    for (int waits = 0; !timed_count; waits++) {
        if (waits == 1000) fputs("the signals have stopped\n", stderr), exit(1);
        spin_for(0.01);
    }
    spin_for(duration);
    action.handler = profiler;
    syscall(SYS_rt_sigaction, signal, &action, NULL, 8);
}

static double cpu_of_others(void) {
    clockid_t clock;
    double own = thread_cpu(), others = process_cpu() - own;
    return parent && !clock_getcpuclockid(parent, &clock) ? others + seconds(clock) : others;
}

static long preemptions(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

static double foreign_share;

/* A machine's speed drifts by more than a profiler costs, so the cost is measured directly: the
   gaps in a loop that only reads the clock, and the CPU time of all other threads. */
static NOINLINE void find_gaps(UNUSED int left) {
    spin_for(duration / 8);
    uint64_t shortest = SHORTEST_GAP / seconds_per_tick, longest = LONGEST_GAP / seconds_per_tick;
    uint64_t worked = 0, gaps = 0, enough = duration / seconds_per_tick;
    long preempted = preemptions();
    double others = cpu_of_others();
    for (uint64_t last = now(); worked < enough;) {
        uint64_t step = now() - last;
        if (step < shortest) {
            worked += step, last += step;
            continue;
        }
        /* Another thread's turn is counted as that thread's, if it is ours at all. */
        long before = preempted;
        preempted = preemptions();
        if (preempted == before && step < longest) gaps += step;
        last = now();
    }
    foreign_share = (gaps * seconds_per_tick + cpu_of_others() - others) / duration;
}

/* How often the threads of a process have been given a CPU. */
static long turns_of(pid_t process) {
    char pattern[64];
    glob_t files;
    long sum = 0, turns;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/schedstat", process);
    if (glob(pattern, 0, NULL, &files)) fprintf(stderr, "cannot read %s\n", pattern), exit(1);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        if (file && fscanf(file, "%*s %*s %ld", &turns) == 1) sum += turns;
        if (file) fclose(file);
    }
    globfree(&files);
    return sum;
}

static long all_turns(void) { return turns_of(getpid()) + (parent ? turns_of(parent) : 0); }

static void sleep_for(double length) {
    for (double end = wall() + length, left; (left = end - wall()) > 0;) usleep(left * 1e6 + 1);
}

static NOINLINE void work_briefly(UNUSED int left) { spin_for(0.2); }

static void count_wakeups(void) {
    sleep_for(0.5);
    long before = all_turns();
    sleep_for(duration);
    /* One is the end of this sleep. */
    printf("wakeups_per_s %f\n", (all_turns() - before - 1) / duration);
}

static long resident_kib(void) {
    char line[256];
    long kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file) && sscanf(line, "Rss: %ld", &kib) != 1) continue;
    fclose(file);
    return kib;
}

static pthread_barrier_t all_started;

static void *sleeper(UNUSED void *unused) {
    pthread_barrier_wait(&all_started);
    for (;;) pause();
    return NULL;
}

static void start_sleepers(int count) {
    pthread_t thread;
    pthread_barrier_init(&all_started, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&thread, NULL, sleeper, NULL)) fputs("too many threads\n", stderr), exit(1);
    pthread_barrier_wait(&all_started);
}

static double milliseconds_in(void (*function)(void)) {
    double start = wall();
    function();
    return (wall() - start) * 1e3;
}

int main(int argc, char **argv) {
    if (argc != 5) return fputs("usage: host MEASURE SECONDS FRAMES THREADS\n", stderr), 2;
    const char *measure = argv[1];
    int frames = atoi(argv[3]);
    duration = atof(argv[2]);
    parent = getenv("PROFILER_IS_PARENT") ? getppid() : 0;
    start_sleepers(atoi(argv[4]) - 1);
    double began = wall();
    uint64_t first_tick = now();
    sleep_for(0.02);
    seconds_per_tick = (wall() - began) / (now() - first_tick);

    profiler_load();
    printf("start_ms %f\n", milliseconds_in(profiler_start));
    if (!strcmp(measure, "cpu")) {
        call_under(frames, find_gaps);
        printf("cpu_percent %f\n", 100 * foreign_share);
    } else if (!strcmp(measure, "idle")) {
        call_under(frames, work_briefly);
        count_wakeups();
    } else {
        repeats = strcmp(measure, "warm") ? 0 : WARM_REPEATS;
        call_under(frames, time_handler);
        printf("handler_us %f\n", median(costs, timed_count) * seconds_per_tick * 1e6);
        printf("timed %ld\n", timed_count * (repeats ? repeats : 1));
    }
    printf("resident_mib %f\n", resident_kib() / 1024.0);
    profiler_save();
    printf("stop_ms %f\n", milliseconds_in(profiler_stop));
    return 0;
}
