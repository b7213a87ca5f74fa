// Calls that never return, so that the address after each belongs to other code.

#include <stdlib.h>
#include <time.h>

volatile int choice;

__attribute__((noipa, noreturn)) void spin_and_exit(void) {
    while (clock() < CLOCKS_PER_SEC / 5) {
        for (volatile int turn = 0; turn < 200000; turn++) {
        }
    }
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
