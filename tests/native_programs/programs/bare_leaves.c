/* Built with frame pointers, but none in leaves, and with no unwind tables. */
#include "host.h"

NOINLINE void leaf(void) { spin(200000); }
NOINLINE void pointed_at(void) { spin(200001); }
void (*volatile pointer)(void) = pointed_at;

NOINLINE void has_record(void) {
    leaf == pointer ? abort() : spin(200002);
    getppid();
    KEEP_FRAME();
}

/* Its unused variables lie over the address that a call of it through `innocent` left. */
NOINLINE void roomy(long steps) {
    void *volatile unused[32];
    __asm__ volatile("" : : "r"(unused) : "memory");
    spin(steps);
}
void innocent_12(void), innocent_14(void), innocent_16(void), innocent_18(void);
NOINLINE void calls_roomy(void) {
    REPEAT_FOR(0.1) innocent_12(), innocent_14(), innocent_16(), innocent_18(), roomy(200000);
}
/* They follow their caller, so an address in them could pass for one in it. */
#define INNOCENT(words) \
    NOINLINE void innocent_##words(void) { \
        void *volatile own[words]; \
        __asm__ volatile("" : : "r"(own) : "memory"); \
        roomy(1); \
        KEEP_FRAME(); \
    }
INNOCENT(12) INNOCENT(14) INNOCENT(16) INNOCENT(18)

NOINLINE void calls_directly(void) { REPEAT_FOR(0.1) leaf(); }
NOINLINE void calls_through_pointer(void) { REPEAT_FOR(0.1) pointer(); }
NOINLINE void calls_with_record(void) { REPEAT_FOR(0.1) has_record(); }

int main(void) {
    calls_directly(), calls_through_pointer(), calls_with_record(), calls_roomy();
    KEEP_FRAME();
}
