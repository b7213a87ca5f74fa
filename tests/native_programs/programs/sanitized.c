/* sanitized [overflow]: for any sanitizer. It has default options of its own, prints its environment,
   and works in two threads. */
#include "common.h"

const char *__asan_default_options(void) { return "exitcode=33"; }

NOINLINE void *checked_work(void *result) {
    REPEAT_FOR(0.1) spin(200000);
    return result;
}

int main(int argc, UNUSED char **argv) {
    for (char **variable = environ; *variable; variable++) puts(*variable);
    pthread_t thread;
    if (pthread_create(&thread, NULL, checked_work, NULL) || pthread_join(thread, NULL)) return 1;
    volatile char *byte = malloc(1);
    byte[argc - 1] = 0;
    free((void *)byte);
}
