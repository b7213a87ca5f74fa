#include "common.h"
#include "profilers.h"
#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <stackbeat.h>
#include <string.h>

static void *library;

static bool is(const char *name) { return !strcmp(getenv("PROFILER"), name); }

static void require(bool holds, const char *what) {
    if (!holds) fprintf(stderr, "%s: %s failed\n", getenv("PROFILER"), what), exit(1);
}

static void *find(const char *name) {
    void *found = dlsym(library, name);
    require(found, name);
    return found;
}
#define CALL(function, ...) ((typeof(function) *)find(#function))(__VA_ARGS__)

int ProfilerStart(const char *path);
void ProfilerStop(void);
bool pprof_start(int hz);
bool pprof_save(void);
void pprof_stop(void);

static void do_nothing(UNUSED int signal, UNUSED siginfo_t *info, UNUSED void *context) {}

/* The limit of any such profiler: Stackbeat's timers, one on each thread's tick clock. */
static void start_empty(int hz) {
    struct sigaction action = {.sa_sigaction = do_nothing, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        unsigned tid = atoi(task->d_name);
        if (!tid) continue;
        struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF, ._sigev_un._tid = tid};
        struct timespec interval = {0, 1000000000 / hz};
        clockid_t tick_clock = ~tid << 3 | 4;
        timer_t timer;
        require(!timer_create(tick_clock, &event, &timer), "timer_create");
        require(!timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL), "timer_settime");
    }
    closedir(tasks);
}

void profiler_load(void) {
    const char *path = getenv("PROFILER_LIBRARY");
    if (path && !(library = dlopen(path, RTLD_NOW))) require(false, dlerror());
}

void profiler_start(void) {
    int hz = atoi(getenv("PROFILER_HZ"));
    if (is("empty")) start_empty(hz);
    if (is("gperftools")) require(CALL(ProfilerStart, "profile"), "starting");
    if (is("pprof-rs")) require(CALL(pprof_start, hz), "starting");
    if (is("stackbeat")) {
        stackbeat_config config;
        CALL(stackbeat_config_init, &config, sizeof config);
        config.path = "profile", config.rate_hz = hz;
        require(CALL(stackbeat_start, &config) == STACKBEAT_OK, "starting");
    }
}

void profiler_save(void) {
    if (is("pprof-rs")) require(CALL(pprof_save), "saving");
}

void profiler_stop(void) {
    if (is("gperftools")) CALL(ProfilerStop);
    if (is("pprof-rs")) CALL(pprof_stop);
    if (is("stackbeat")) require(CALL(stackbeat_stop) == STACKBEAT_OK, "stopping");
}
