/* Preloaded, it profiles the program into both.sbt, with libgcc's unwinder as a second tracer. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stackbeat.h>
#include <stdlib.h>
#include <ucontext.h>

static int with_libgcc(void *user_data, const void *context, stackbeat_frames *frames) {
    (void)user_data;
    void *addresses[512];
    void *interrupted = (void *)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    int count = backtrace(addresses, 512), first = 0;
    while (first < count && addresses[first] != interrupted) first++;
    for (int i = first; i < count; i++) stackbeat_push_frame(frames, (uint64_t)addresses[i], NULL, NULL);
    return STACKBEAT_TRACE_SUCCESS;
}

__attribute__((constructor)) static void start(void) {
    void *address;
    backtrace(&address, 1); /* Loads libgcc, which a handler could not. */
    uint32_t tracer;
    stackbeat_config config;
    stackbeat_config_init(&config, sizeof config);
    if (stackbeat_register_tracer(with_libgcc, NULL, &tracer)) abort();
    config.tracers |= tracer;
    config.path = "both.sbt";
    config.rate_hz = 2000;
    config.slots = 4096;
    config.wall_clock = true;
    if (getenv("COPIES")) config.unwind = STACKBEAT_UNWIND_COPY;
    config.signal = SIGURG;
    if (stackbeat_start(&config)) abort();
}

__attribute__((destructor)) static void stop(void) { stackbeat_stop(); }
