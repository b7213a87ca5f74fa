/* Checks that return addresses are signed, then works on a stack whose address has a tag. Where the
   processor checks tags, it also spins with a frame pointer that has the wrong one. arm64 only. */
#include "host.h"
#include "spin_with_frame.h"
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10 };

static void *with_tag(void *address, uint64_t tag) { return (void *)((uint64_t)address | tag << 56); }

NOINLINE bool signs_return_address(void) {
    uint64_t *record = __builtin_frame_address(0);
    rest(0);
    return record[1] != (uint64_t)__builtin_return_address(0);
}

BURNER(on_tagged_stack)

static char *checked;

NOINLINE void in_fibre(void) {
    on_tagged_stack(0.15);
    /* A frame pointer must lie a little above the stack pointer, and so has its tag. */
    if (checked) REPEAT_FOR(0.1) spin_with_frame(with_tag(checked, 5), 1000000);
}

int main(int argc, char **argv) {
    /* One signature in 128 is all zeros, but not at every depth. */
    bool is_signed = false;
    for (int depth = 0; depth < 16; depth++) {
        *(volatile char *)__builtin_alloca(16) = 0;
        is_signed |= signs_return_address();
    }
    CHECK(is_signed == !!(getauxval(AT_HWCAP) & HWCAP_PACA));
    truth("is_signed", is_signed);

    char *stack = fenced(STACK_BYTES + PAGE);
    if (ASKED("checked") && getauxval(AT_HWCAP2) & HWCAP2_MTE) {
        checked = stack + STACK_BYTES;
        CHECK(mmap(checked, PAGE, PROT_READ | PROT_WRITE | PROT_MTE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == checked);
        CHECK(!prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE | PR_MTE_TCF_ASYNC, 0, 0, 0));
    } else {
        CHECK(!prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0));
    }
    truth("checks_tags", !!checked);
    static ucontext_t fibre, home;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = with_tag(stack, 5), .ss_size = STACK_BYTES}, fibre.uc_link = &home;
    makecontext(&fibre, in_fibre, 0);
    CHECK(!swapcontext(&home, &fibre));
}
