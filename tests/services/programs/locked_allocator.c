/* Its allocator is locked across a fork, by handlers that are registered after any library's. */
#include "host.h"

BURNER(in_worker)

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&heap); }
static void unlock(void) { pthread_mutex_unlock(&heap); }
static void *unlocking(void *block) { return unlock(), block; }

void *malloc(size_t bytes) { return lock(), unlocking(__libc_malloc(bytes)); }
void *calloc(size_t count, size_t bytes) { return lock(), unlocking(__libc_calloc(count, bytes)); }
void *realloc(void *block, size_t bytes) { return lock(), unlocking(__libc_realloc(block, bytes)); }
void free(void *block) {
    if (block) lock(), __libc_free(block), unlock();
}

int main(void) {
    CHECK(!pthread_atfork(lock, unlock, unlock));
    for (int generation = 0; generation < 2; generation++) {
        pid_t child = fork();
        if (child) return reap(child) != 0;
    }
    in_worker(0.3);
}
