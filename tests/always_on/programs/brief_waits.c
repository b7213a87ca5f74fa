/* brief_waits [own]: changes its label around waits that are about as long as a look at them, until
   it has input. With `own`, it profiles itself. */
#include "host.h"
#include <poll.h>
#include <sys/prctl.h>

int main(int argc, char **argv) {
    if (ASKED("own")) {
        stackbeat_config config;
        MUST(stackbeat_config_init(&config, sizeof config));
        config.path = "stackbeat.sbt", config.rate_hz = 1000;
        config.cpu_clock = false, config.wall_clock = config.wall_all_threads = true;
        MUST(stackbeat_start(&config));
    }
    CHECK(!prctl(PR_SET_TIMERSLACK, 1));
    stackbeat_labels *waiting, *working;
    MUST(stackbeat_labels_new(&(stackbeat_label){"step", "waiting"}, 1, &waiting));
    MUST(stackbeat_labels_new(&(stackbeat_label){"step", "working"}, 1, &working));
    for (long turn = 0;; turn++) {
        /* A few are long enough for a look on any machine. */
        struct timespec length = {0, turn % 1000 ? 10000 + turn % 50 * 1000 : 20000000};
        stackbeat_labels_apply(waiting);
        if (ppoll(&(struct pollfd){0, POLLIN, 0}, 1, &length, NULL) > 0) break;
        stackbeat_labels_apply(working);
        for (double end = wall() + 50e-6; wall() < end;) {}
    }
    if (ASKED("own")) MUST(stackbeat_stop());
    return 0;
}
