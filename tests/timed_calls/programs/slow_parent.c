/* Preloaded, this holds a process up after each fork, so that its child runs well ahead of it. */
#include <pthread.h>
#include <unistd.h>

static void wait_a_while(void) { usleep(300000); }

__attribute__((constructor)) static void start(void) { pthread_atfork(NULL, wait_a_while, NULL); }
