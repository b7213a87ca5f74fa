/* unloading [forks]: loads, runs and unloads lib.so for a second, with a crash reporter
   that was installed after the profiler. */
#include "host.h"

typedef void Outer(int (*goes_on)(void), void (*pause)(void));

static double deadline;
static int rounds_left;

static int goes_on(void) { return rounds_left-- > 0; }
static void pass(void) {}

static void check_for_parents_memory(void) {
    for (int number = 0; number < 16; number++) {
        char link[32], target[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", number);
        ssize_t length = readlink(link, target, sizeof target - 1);
        if (length > 4 && !strcmp(target + length - 4, "/mem")) FAIL("a child has %s\n", target);
    }
}

static void *fork_children(UNUSED void *unused) {
    while (wall() < deadline) {
        pid_t child = fork();
        if (!child) check_for_parents_memory(), _exit(0);
        CHECK(!reap(child));
    }
    return NULL;
}

int main(int argc, char **argv) {
    install_crash_reporter();
    deadline = wall() + 1;
    pthread_t forker = ASKED("forks") ? spawn(fork_children, NULL) : 0;
    while (wall() < deadline) {
        void *library = load("./lib.so");
        rounds_left = 1;
        ((Outer *)dlsym(library, "outer"))(goes_on, pass);
        CHECK(!dlclose(library));
    }
    if (forker) join(forker);
}
