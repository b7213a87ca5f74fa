/* Stands in front of dlsym as graphics overlays do, and finds the real one through dlopen. */
#include "host.h"

#ifdef __x86_64__
#define OLDEST "GLIBC_2.2.5"
#else
#define OLDEST "GLIBC_2.17"
#endif

void *dlsym(void *library, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym", OLDEST);
    CHECK(real);
    return real(library, name);
}
