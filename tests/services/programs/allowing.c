/* Allows `record -p` by a call, and then serves labelled requests until its input ends. */
#include "host.h"
#include <poll.h>

BURNER(serve)

int main(void) {
    MUST(stackbeat_standby());
    MUST(stackbeat_standby());
    MUST(stackbeat_set_label("route", "/orders"));
    dprintf(1, "ready\n");
    for (struct pollfd input = {0, POLLIN, 0};;) {
        MUST(stackbeat_mark("request"));
        serve(0.02);
        int ready = poll(&input, 1, 5);
        /* Neither a call nor a sample may end a wait early. */
        CHECK(ready >= 0);
        if (ready) return 0;
    }
}
