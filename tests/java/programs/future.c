/* An agent that makes this HotSpot's tables claim a release that does not exist yet. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jni.h>
#include <stdint.h>
#include <string.h>

static uint64_t exported(const char *name) { return *(uint64_t *)dlsym(RTLD_DEFAULT, name); }

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)vm, (void)options, (void)reserved;
    uint64_t stride = exported("gHotSpotVMStructEntryArrayStride");
    uint64_t name = exported("gHotSpotVMStructEntryFieldNameOffset");
    uint64_t address = exported("gHotSpotVMStructEntryAddressOffset");
    for (char *row = (char *)exported("gHotSpotVMStructs"); *(char **)(row + name); row += stride) {
        if (strcmp(*(char **)(row + name), "_vm_major_version") == 0) {
            **(int **)(row + address) = 99;
            return JNI_OK;
        }
    }
    return JNI_ERR;
}
