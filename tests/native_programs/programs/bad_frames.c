/* bad_frames [blocked] [reporter]: spins in code with no unwind table and a bad frame pointer, then
   on a fibre's stack. */
#include "host.h"
#include "spin_with_frame.h"
#include <ucontext.h>

enum { FIBRE_BYTES = 64 << 10 };

static void spin_on(void *frame) {
    REPEAT_FOR(0.04) spin_with_frame(frame, 1000000);
}

static char *stack;

NOINLINE void in_fibre(void) {
    burn(0.05);
    spin_on(stack + FIBRE_BYTES);
    spin_on(stack + FIBRE_BYTES - 8);
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    if (ASKED("blocked")) mask(SIG_BLOCK, SIGSEGV), mask(SIG_BLOCK, SIGBUS);
    if (ASKED("reporter")) install_crash_reporter();
    void *volatile cycle[2] = {(void *)cycle, (char *)spin_with_frame + 4};
    int empty = memfd_create("empty", 0);
    void *past_end_of_file = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, empty, 0);
    /* Where a kernel would say that this cannot be read, qemu reads it itself and dies. */
    if (getenv("EMULATED_LIBRARIES")) CHECK(!mprotect(past_end_of_file, PAGE, PROT_NONE));
    void *frames[] = {NULL, (void *)0xdeadbeefdeadbee0, (char *)cycle + 1, (void *)cycle, past_end_of_file};
    for (size_t i = 0; i < sizeof frames / sizeof *frames; i++) spin_on(frames[i]);

    static ucontext_t fibre, home;
    getcontext(&fibre);
    stack = fenced(FIBRE_BYTES);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBRE_BYTES}, fibre.uc_link = &home;
    makecontext(&fibre, in_fibre, 0);
    CHECK(!swapcontext(&home, &fibre));
}
