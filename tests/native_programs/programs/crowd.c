/* crowd COUNT CPU_SECONDS SLEEP_SECONDS [blocked [ppoll|for-good]]: that many threads, all alive at
   once, each work and then sleep. Prints the memory when all have worked, their CPU time in the work
   and around it, and when each was spawned, began, ended and was joined. */
#include "host.h"
#include <poll.h>

static pthread_barrier_t everyone;
static double sleep_seconds, spawned[2000], began[2000], ended[2000], used[2000], ticked[2000], around[2000];
static long steps;
static bool blocks, polls, for_good;

NOINLINE void *member(void *number) {
    began[(long)number] = wall();
    double ticked_before = ticked_cpu();
    char name[16];
    snprintf(name, sizeof name, "member%d", (int)(long)number);
    pthread_setname_np(pthread_self(), name);
    if (blocks) mask(SIG_BLOCK, SAMPLING_SIGNAL);
    double work_began = ticked_cpu();
    work(steps, &used[(long)number]);
    double in_work = ticked_cpu() - work_began;
    if (polls) ppoll(NULL, 0, &(struct timespec){0, 1000}, &(sigset_t){});
    if (blocks && !for_good) mask(SIG_UNBLOCK, SAMPLING_SIGNAL);
    pthread_barrier_wait(&everyone);
    rest(sleep_seconds);
    pthread_barrier_wait(&everyone);
    ended[(long)number] = wall();
    ticked[(long)number] = ticked_cpu() - ticked_before;
    around[(long)number] = ticked_cpu() - in_work;
    return NULL;
}

int main(int argc, char **argv) {
    long count = arg(argc, argv, 1, 1);
    steps = arg(argc, argv, 2, 0) * steps_per_second();
    sleep_seconds = arg(argc, argv, 3, 0);
    blocks = ASKED("blocked"), polls = ASKED("ppoll"), for_good = ASKED("for-good");
    pthread_t threads[count];
    pthread_barrier_init(&everyone, NULL, count + 1);
    for (long i = 0; i < count; i++) spawned[i] = wall(), threads[i] = spawn(member, (void *)i);
    pthread_barrier_wait(&everyone);
    truth("kib", own_status("RssAnon:"));
    /* The profiler must have left the host some of the limit. */
    timer_t own;
    truth("has_own_timer", !timer_create(CLOCK_MONOTONIC, NULL, &own));
    pthread_barrier_wait(&everyone);
    double total = 0, total_ticked = 0, total_around = 0, lives = 0;
    for (long i = 0; i < count; i++) {
        join(threads[i]);
        printf("life %f %f %f %f\n", spawned[i], began[i], ended[i], wall());
        total += used[i], total_ticked += ticked[i], lives += ended[i] - began[i];
        total_around += around[i];
    }
    printf("truth member %f\ntruth ticked %f\ntruth lives %f\n", total, total_ticked, lives);
    printf("truth around_work %f\n", total_around);
}
