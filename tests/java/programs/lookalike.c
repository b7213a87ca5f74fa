// lookalike THREAD_NAME: no JVM and not on standby, but with a thread of that name. Any signal ends it.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void leave(int signal) { _exit(signal); }

static void *idle(void *unused) {
    sleep(180);
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    signal(SIGQUIT, leave);
    if (count != 2 || pthread_create(&thread, NULL, idle, NULL) || pthread_setname_np(thread, words[1])) return 1;
    puts("ready");
    fflush(stdout);
    return pthread_join(thread, NULL);
}
