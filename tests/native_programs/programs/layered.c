/* Works and then sleeps, two calls deep. It needs nothing from outside itself but what it is passed, so
   its code runs at any address. */
#include "common.h"

#ifndef INNER
#define INNER inner
#endif

#ifdef SLOW_TO_LOAD
static __attribute__((constructor)) void on_load(void) { spin(200000000); }
#endif

static NOINLINE void INNER(int (*goes_on)(void), void (*pause)(void)) {
    /* Several stretches of code, so that the function has many addresses. */
    while (goes_on()) spin(30000), spin(30001), spin(30002), spin(30003);
    pause();
    KEEP_FRAME();
}

NOINLINE void outer(int (*goes_on)(void), void (*pause)(void)) {
    INNER(goes_on, pause);
    KEEP_FRAME();
}
