/* Preloaded, it profiles the program into both.sbt, with libgcc's unwinder as a second tracer. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stackbeat.h>
#include <stdlib.h>
#include <unwind.h>

/* Constructors run under the loader's entry code, which has no CFI to say that the stack ends there. */
static void *loader_entry;

static int with_libgcc(void *user_data, const void *context, stackbeat_frames *frames) {
    (void)user_data;
    void *addresses[512];
    /* The kernel puts a handler's return address just below its context. The stack starts where that
       is followed by the interrupted address: either alone can also come earlier. */
    void *trampoline = ((void *const *)context)[-1];
    void *interrupted = (void *)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    int count = backtrace(addresses, 512), first = 1;
    while (first < count && (addresses[first - 1] != trampoline || addresses[first] != interrupted)) first++;
    for (int i = first; i < count; i++) stackbeat_push_frame(frames, (uint64_t)addresses[i], NULL, NULL);
    if (addresses[count - 1] == loader_entry) return STACKBEAT_TRACE_SUCCESS;
    /* The lookup takes a return address, which the interrupted one is not. */
    char *last = (char *)addresses[count - 1] + (count - 1 == first);
    return _Unwind_FindEnclosingFunction(last) ? STACKBEAT_TRACE_SUCCESS : STACKBEAT_TRACE_TRUNCATED;
}

__attribute__((constructor)) static void start(void) {
    void *addresses[32];
    loader_entry = addresses[backtrace(addresses, 32) - 1]; /* Also loads libgcc, which a handler could not. */
    uint32_t tracer;
    stackbeat_config config;
    stackbeat_config_init(&config, sizeof config);
    if (stackbeat_register_tracer(with_libgcc, NULL, &tracer)) abort();
    config.tracers |= tracer;
    config.path = "both.sbt";
    config.rate_hz = 2000;
    config.slots = 4096;
    config.wall_clock = true;
    config.wall_mode = STACKBEAT_WALL_TIMERS;
    if (getenv("COPIES")) config.unwind = STACKBEAT_UNWIND_COPY;
    config.signal = SIGURG;
    if (stackbeat_start(&config)) abort();
}

__attribute__((destructor)) static void stop(void) { stackbeat_stop(); }
