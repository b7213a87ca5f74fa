#include <jni.h>
#include <stdint.h>

__attribute__((noinline)) static uint64_t find_matches(uint64_t value) {
    for (int step = 0; step < 6000000; step++) {
        value = value * value + step;
    }
    return value;
}

JNIEXPORT jlong Java_Demo_compress(JNIEnv *env, jclass class, jlong value) {
    (void)env, (void)class;
    return find_matches(value) + 1;
}
