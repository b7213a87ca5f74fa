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

NOINLINE void calls_directly(void) { REPEAT_FOR(0.1) leaf(); }
NOINLINE void calls_through_pointer(void) { REPEAT_FOR(0.1) pointer(); }
NOINLINE void calls_with_record(void) { REPEAT_FOR(0.1) has_record(); }

int main(void) {
    calls_directly(), calls_through_pointer(), calls_with_record();
    KEEP_FRAME();
}
