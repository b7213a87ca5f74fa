/* One thread that works and sleeps under several names, long after its first samples. */
#include "host.h"

BURNER(as_first)
BURNER(as_second)
BURNER(as_third)
static NOINLINE void sleeps_as_first(void) { rest(0.002); KEEP_FRAME(); }
static NOINLINE void sleeps_as_second(void) { rest(0.05); KEEP_FRAME(); }

int main(void) {
    CHECK(!pthread_setname_np(pthread_self(), "first"));
    as_first(0.3);
    for (int i = 0; i < 20; i++) sleeps_as_first(), as_first(0.002);
    CHECK(!pthread_setname_np(pthread_self(), "second (2) "));
    as_second(0.08), sleeps_as_second();
    CHECK(!pthread_setname_np(pthread_self(), "third"));
    as_third(0.08);
}
