// embedder LIBJVM handler|sigwait|no-vm: a server with a JVM inside, which a SIGQUIT ends.
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void leave(int signal) { _exit(signal); }

int main(int count, char **words) {
    void *library = count == 3 ? dlopen(words[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library) return 1;
    jint (*create)(JavaVM **, void **, void *) = dlsym(library, "JNI_CreateJavaVM");
    JavaVMInitArgs arguments = {.version = JNI_VERSION_1_8};
    JavaVM *vm;
    void *env;
    if (strcmp(words[2], "no-vm") != 0 && create(&vm, &env, &arguments) != JNI_OK) return 1;

    // The JVM has blocked the signal in this thread.
    sigset_t quit;
    sigemptyset(&quit);
    sigaddset(&quit, SIGQUIT);
    int waits = strcmp(words[2], "sigwait") == 0;
    sigprocmask(waits ? SIG_BLOCK : SIG_UNBLOCK, &quit, NULL);
    if (!waits) signal(SIGQUIT, leave);
    puts("ready");
    fflush(stdout);
    alarm(180);
    int taken;
    if (waits && sigwait(&quit, &taken) == 0) leave(taken);
    for (;;) pause();
}
