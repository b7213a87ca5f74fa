/* Profiles part of a program. Build it with
 *     cc -O2 -Iinclude examples/embed.c -Ltarget/release -lstackbeat -Wl,-rpath,$PWD/target/release
 * run it, and then run `stackbeat report embed.sbt`. */
#include <stackbeat.h>
#include <stdio.h>

__attribute__((noinline)) static long count_primes(long limit) {
    long count = 0;
    for (long n = 2; n < limit; n++) {
        long divisor = 2;
        while (divisor * divisor <= n && n % divisor != 0) divisor++;
        count += divisor * divisor > n;
    }
    return count;
}

int main(void) {
    stackbeat_config config;
    stackbeat_config_init(&config, sizeof config);
    config.rate_hz = 250;
    config.path = "embed.sbt";
    if (stackbeat_start(&config) != STACKBEAT_OK) {
        fprintf(stderr, "%s\n", stackbeat_last_error());
        return 1;
    }
    printf("%ld primes\n", count_primes(3000000));
    return stackbeat_stop();
}
