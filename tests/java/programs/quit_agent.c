// An agent that meddles with SIGQUIT. With the option `sigwait` a thread of its own waits for one and
// exits, with `handler` a handler exits, and with `swallow` the JVM misses the first.
#include <jvmti.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static struct sigaction of_jvm;
static void (*handler)(int);

static void leave(int signal) { _exit(signal); }

static void swallow(int signal) {
    sigaction(signal, &of_jvm, NULL);
    if (write(1, "swallowed\n", 10) < 0) leave(signal);
}

static void *await_quit(void *unused) {
    sigset_t quit;
    sigemptyset(&quit);
    sigaddset(&quit, SIGQUIT);
    int taken;
    if (sigwait(&quit, &taken) == 0) leave(taken);
    return unused;
}

static void replace_handler(jvmtiEnv *tools, JNIEnv *env, jthread thread) {
    (void)tools, (void)env, (void)thread;
    sigaction(SIGQUIT, &(struct sigaction){.sa_handler = handler}, &of_jvm);
}

jint Agent_OnLoad(JavaVM *vm, char *option, void *unused) {
    pthread_t thread;
    if (strcmp(option, "sigwait") == 0) return pthread_create(&thread, NULL, await_quit, unused);
    handler = strcmp(option, "swallow") == 0 ? swallow : leave;
    jvmtiEnv *tools;
    jvmtiEventCallbacks callbacks = {.VMInit = replace_handler};
    return (*vm)->GetEnv(vm, (void **)&tools, JVMTI_VERSION_1_0) ||
           (*tools)->SetEventCallbacks(tools, &callbacks, sizeof callbacks) ||
           (*tools)->SetEventNotificationMode(tools, JVMTI_ENABLE, JVMTI_EVENT_VM_INIT, NULL);
}
