/* Samples the wait of a thread that nobody has put on the whitelist. */
#include "host.h"

static void *wait_for_ever(UNUSED void *unused) {
    for (;;) pause();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t waiter;
    stackbeat_config config;
    CHECK(!pthread_create(&waiter, NULL, wait_for_ever, NULL));
    MUST(stackbeat_config_init(&config, sizeof config));
    config.path = "trace.sbt";
    config.wall_clock = true;
    if (ASKED("all")) config.wall_all_threads = true;
    MUST(stackbeat_start(&config));
    usleep(100000);
    MUST(stackbeat_stop());
}
