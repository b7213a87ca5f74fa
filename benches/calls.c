/* Makes as many calls as its argument says, of four small functions, and prints what one took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SMALL(name, body) \
    __attribute__((noinline)) static void name(void) { \
        body; \
        __asm__ volatile(""); \
    }
SMALL(first, )
SMALL(second, )
SMALL(inner, second())
SMALL(outer, (first(), inner()))

int main(int count, char **words) {
    long calls = count > 1 ? atol(words[1]) : 0;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long made = 0; made < calls; made += 4) outer();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.2f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / calls);
}
