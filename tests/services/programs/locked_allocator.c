/* Its allocator is locked across a fork, by handlers that are registered after any library's.
   With an argument it has no handlers, and stays locked in a child that searches a long path. */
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

static int search_path_while_locked(void) {
    lock();
    pid_t child = fork();
    if (child) return unlock(), reap(child) != 0;
    for (int folder = 0; folder < 500; folder++) execve("absent", (char *[]){"absent", NULL}, NULL);
    _exit(0);
}

int main(int argc, UNUSED char **argv) {
    if (argc > 1) return search_path_while_locked();
    CHECK(!pthread_atfork(lock, unlock, unlock));
    for (int generation = 0; generation < 2; generation++) {
        pid_t child = fork();
        if (child) return reap(child) != 0;
    }
    in_worker(0.3);
}
