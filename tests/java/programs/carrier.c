#include <jni.h>
#include <time.h>

JNIEXPORT jlong JNICALL Java_Virtual_carrierNs(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
