/* Runs out of address space, works and calls the whole API meanwhile, and then recovers, unless
   it is "for-good". */
#include "starving.h"

const bool starts_late = true;

BURNER(before)
BURNER(after)

static NOINLINE void wander(uint64_t path, int depth);
static NOINLINE void left(uint64_t path, int depth) { wander(path, depth), spin(1); }
static NOINLINE void right(uint64_t path, int depth) { wander(path, depth), spin(2); }

/* No two stacks are alike, so the logger's tables must keep growing. */
static NOINLINE void wander(uint64_t path, int depth) {
    if (depth == 0) spin(200000);
    else (path >> 63 ? left : right)(path * 6364136223846793005u + 1, depth - 1);
    KEEP_FRAME();
}

static void work_for(double amount) {
    static uint64_t path;
    REPEAT_FOR(amount) wander(++path * 0x9e3779b97f4a7c15, 100);
}

static void ignore_stack(UNUSED void *data, UNUSED const stackbeat_stack *stack) {}

/* A call may be refused, but only for want of memory. */
static bool succeeds(stackbeat_status status) {
    if (status != STACKBEAT_OK && !strstr(stackbeat_last_error(), "memory")) FAIL("%s\n", stackbeat_last_error());
    return status == STACKBEAT_OK;
}

static void call_everything(stackbeat_ring *ring) {
    static char code[20000];
    for (unsigned i = 0; i < sizeof code; i++) {
        char text[200];
        snprintf(text, sizeof text, "%0190u", i);
        stackbeat_labels *kept;
        MUST(stackbeat_labels_new(&(stackbeat_label){"kept", text}, 1, &kept));
        MUST(stackbeat_labels_current(&kept));
        MUST(stackbeat_set_label("request", text));
        MUST(stackbeat_mark(text));
        succeeds(stackbeat_add_symbol(code + i, 1, text, strlen(text)));
    }
    stackbeat_labels_apply(NULL);
    stackbeat_begin_work(1);
    rest(0.05);
    stackbeat_end_work();
    stackbeat_buffer buffer;
    stackbeat_rotation rotation = {.size = sizeof rotation, .folder = "parts"};
    if (succeeds(stackbeat_attach_file("second.sbt", &buffer))) MUST(stackbeat_detach(buffer));
    if (succeeds(stackbeat_attach_rotation(&rotation, &buffer))) MUST(stackbeat_detach(buffer));
    succeeds(stackbeat_add_to_whitelist(stackbeat_thread_id()));
    succeeds(stackbeat_sample_all_threads(50, ignore_stack, NULL));
    succeeds(stackbeat_flush());
    succeeds(stackbeat_dump(ring, "dump.sbt"));
    succeeds(stackbeat_ring_new(1 << 20, &ring));
}

int main(int argc, char **argv) {
    stackbeat_config config = profiler_config("trace.sbt");
    hoard();
    MUST(stackbeat_mark("while off"));
    CHECK(stackbeat_start(&config) == STACKBEAT_ERROR_SYSTEM && strstr(stackbeat_last_error(), "memory"));
    release();

    MUST(stackbeat_start(&config));
    stackbeat_ring *ring;
    stackbeat_buffer buffer;
    MUST(stackbeat_ring_new(4 << 20, &ring));
    stackbeat_hang_capture hangs = {.size = sizeof hangs, .folder = "hangs"};
    /* The reserve alone need not suffice for several buffers. */
    if (!ASKED("for-good")) {
        MUST(stackbeat_attach_ring(ring, &buffer));
        MUST(stackbeat_attach_hang_capture(&hangs, &buffer));
    }
    if (!ASKED("at-once")) before(0.1), MUST(stackbeat_flush());

    hoard();
    work_for(0.3);
    call_everything(ring);
    work_for(0.3);
    if (!ASKED("for-good")) release();
    /* A drain that finds no memory makes some. */
    MUST(stackbeat_flush());
    MUST(stackbeat_flush());
    MEASURE(after, 0.3);
    if (!ASKED("for-good")) MUST(stackbeat_dump(ring, "dump.sbt"));
    MUST(stackbeat_stop());
}
