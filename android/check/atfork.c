/* bionic leaves this function to the NDK's start-up files, so that it knows its caller's library. */
typedef void handler(void);

int __register_atfork(handler *before, handler *parent, handler *child, void *library)
    __attribute__((visibility("default")));

void *__dso_handle = &__dso_handle;

int pthread_atfork(handler *before, handler *parent, handler *child) {
    return __register_atfork(before, parent, child, &__dso_handle);
}
