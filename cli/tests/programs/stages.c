// `stages DECODE FILTER ENCODE`: spends so many milliseconds of CPU time in each function, however
// fast the machine is just then.

#include <stdlib.h>
#include <time.h>

// The CPU time that the kernel's ticks have charged this thread.
static inline __attribute__((always_inline)) long ticked_ns(void) {
    struct timespec time;
    clock_gettime((clockid_t)-4, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// It reads the clock seldom, as on a busy machine each reading can end its turn before a tick meets it.
// And it ends just after a tick, so that the time before that is sampled in it and not in the next stage.
#define STAGE(name)                                                                  \
    __attribute__((noipa)) void name(long ms) {                                      \
        for (clock_t end = clock() + ms * 1000, left; (left = end - clock()) > 0;) { \
            for (volatile long turn = 1000000 + 200 * left; turn > 0; turn--) {      \
            }                                                                        \
        }                                                                            \
        for (long before = ticked_ns(); ticked_ns() == before;) {                    \
            for (volatile long turn = 500000; turn > 0; turn--) {                    \
            }                                                                        \
        }                                                                            \
    }

STAGE(decode)
STAGE(filter)
STAGE(encode)

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    decode(atol(argv[1]));
    filter(atol(argv[2]));
    encode(atol(argv[3]));
    return 0;
}
