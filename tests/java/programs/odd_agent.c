// An agent that goes by our library's name. When it is attached, it does as $ON_ATTACH says.
#include <jni.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

jint Agent_OnLoad(void) { return JNI_OK; }

jint Agent_OnAttach(void) {
    const char *action = getenv("ON_ATTACH");
    if (strcmp(action, "exit") == 0) _exit(0);
    if (strcmp(action, "hang") == 0) {
        puts("hanging");
        fflush(stdout);
        for (;;) pause();
    }
    // As a release from before `record -p` does.
    return JNI_EINVAL;
}
