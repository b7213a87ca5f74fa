/* Locks its memory with no privilege, under the limit in KiB that its first argument gives. */
#include "host.h"
#include <linux/capability.h>

enum { THREADS = 4, STACK_BYTES = 64 << 10 };

BURNER(locked_work)

#ifdef LOCKS_FIRST
const bool starts_late = true;
#endif

static pthread_barrier_t barrier;
static char untouched[64 << 10] __attribute__((aligned(64 << 10)));

static void *worker(UNUSED void *nothing) {
    locked_work(0.1);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static bool is_locked(void *page) { return madvise(page, PAGE, MADV_DONTNEED) && errno == EINVAL; }

static bool is_resident(void *page) {
    unsigned char state;
    CHECK(!mincore(page, PAGE, &state));
    return state & 1;
}

int main(int argc, char **argv) {
    rlim_t bytes = atol(argv[1]) << 10;
    CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    CHECK(!syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}));
    truth("size", own_status("VmSize:"));
    CHECK(mlockall(MCL_ONFAULT) && errno == EINVAL);
    if (mlockall(MCL_CURRENT | MCL_FUTURE | (ASKED("on-fault") ? MCL_ONFAULT : 0))) {
        truth("errno", errno);
        CHECK(own_status("VmLck:") == 0);
        return 0;
    }
    truth("errno", 0);
    CHECK(is_locked(untouched) && is_resident(untouched) == !ASKED("on-fault") && is_locked(fenced(PAGE)));
#ifdef LOCKS_FIRST
    profiler_start();
#endif
    long locked = own_status("VmLck:");
    truth("locked", locked);
    if (!ASKED("threads")) return 0;

    pthread_t threads[THREADS];
    pthread_attr_t small;
    CHECK(!pthread_attr_init(&small) && !pthread_barrier_init(&barrier, NULL, THREADS + 1));
    CHECK(!pthread_attr_setstacksize(&small, STACK_BYTES < PTHREAD_STACK_MIN ? PTHREAD_STACK_MIN : STACK_BYTES));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], &small, worker, NULL));
    pthread_barrier_wait(&barrier);
    truth("grown", own_status("VmLck:") - locked);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    if (!is_embedded()) CHECK(!mlockall(MCL_CURRENT) && !is_locked(fenced(PAGE)) && is_locked(untouched));
}
