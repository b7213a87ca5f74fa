// Calls that never return, so that the address after each belongs to other code.

#include "common.h"

volatile int choice;

__attribute__((noipa, noreturn)) void spin_and_exit(void) {
    REPEAT_FOR(0.2) spin(200000);
    exit(0);
}

static inline __attribute__((always_inline)) void phantom_inlined(void) { choice = 7; }

__attribute__((noipa)) void ends_in_call(void) { spin_and_exit(); }

__attribute__((noipa)) void phantom_neighbour(void) { choice = 8; }

// To the compiler `ends_in_call` returns, so the inlined store stays right behind the call.
int main(void) {
    ends_in_call();
    phantom_inlined();
    return 0;
}
