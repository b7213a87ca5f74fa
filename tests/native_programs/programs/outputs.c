/* outputs HOW FILE COMMAND [marks]: profiles itself into FILE, as a `trace` or a `ring`, or not at all if HOW
   is `plain`. In the middle it runs COMMAND, and then works until any file that $AWAITED names exists.
   With HOW `dump`, it dumps a ring to FILE twice instead, while it streams to live.sbt. It prints the
   error of each call that fails. */
#include "host.h"

BURNER(before)
BURNER(after)

static bool succeeds(stackbeat_status status) {
    if (status != STACKBEAT_OK) dprintf(2, "error: %s\n", stackbeat_last_error());
    return status == STACKBEAT_OK;
}

int main(int argc, char **argv) {
    CHECK(argc >= 4);
    stackbeat_config config;
    stackbeat_ring *ring = NULL;
    MUST(stackbeat_config_init(&config, sizeof config));
    config.path = ASKED("trace") ? argv[2] : ASKED("dump") ? "live.sbt" : NULL;
    if (ASKED("dump")) MUST(stackbeat_ring_new(1 << 20, &ring));
    if (ASKED("ring") && !succeeds(stackbeat_ring_in_file(argv[2], 1 << 20, &ring))) return 1;
    if (!ASKED("plain") && !succeeds(stackbeat_start(&config))) return 1;
    if (ring) MUST(stackbeat_attach_ring(ring, NULL));
    /* Samples can lie two intervals apart, on a clock that can lag by two ticks. */
    before(0.04);
    if (!ASKED("plain")) MUST(stackbeat_flush());
    CHECK(system(argv[3]) == 0);
    while (getenv("AWAITED") && access(getenv("AWAITED"), F_OK)) burn(0.005);
    after(0.04);
    for (int i = 0; ASKED("marks") && i < 2000; i++) MUST(stackbeat_mark("takes some room"));
    if (ASKED("dump")) {
        succeeds(stackbeat_dump(ring, argv[2]));
        succeeds(stackbeat_dump(ring, argv[2]));
    }
    if (!ASKED("plain")) succeeds(stackbeat_stop());
    dprintf(1, "survived\n");
}
