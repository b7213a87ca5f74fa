/* errno [stall]: sets errno, spins and checks it. With `stall` nothing drains the slots meanwhile. */
#include "host.h"

const bool starts_late = true;

int main(int argc, char **argv) {
    bool stops_recorder = ASKED("stall") && !is_embedded();
    if (is_embedded()) {
        stackbeat_config config = profiler_config("trace.sbt");
        config.lend_logger_thread = ASKED("stall");
        MUST(stackbeat_start(&config));
    }
    if (stops_recorder) kill(getppid(), SIGSTOP);
    bool is_kept = true;
    REPEAT_FOR(0.5) {
        *(volatile int *)&errno = 4242;
        spin(200000);
        is_kept &= *(volatile int *)&errno == 4242;
    }
    if (stops_recorder) kill(getppid(), SIGCONT);
    CHECK(is_kept);
    if (is_embedded()) MUST(stackbeat_stop());
}
