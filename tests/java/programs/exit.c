#include <jni.h>
#include <stdlib.h>

JNIEXPORT void JNICALL Java_Service_exitInC(JNIEnv *env, jclass class) {
    (void)env, (void)class;
    exit(0);
}
