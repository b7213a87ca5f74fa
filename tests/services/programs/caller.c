/* caller PID TID calls a standby thread as the recorder does, but with none of the recorder's checks. */
#include "host.h"
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(UNUSED int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int call = (int)(wall() * 1e6 - (long)wall() * 1e6) + 1, listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int length = 1 + sprintf(address.sun_path + 1, ".stackbeat-%016x", call);
    CHECK(!bind(listener, (void *)&address, offsetof(struct sockaddr_un, sun_path) + length) && !listen(listener, 1));
    siginfo_t info = {.si_signo = SIGSTKFLT, .si_code = SI_QUEUE};
    info.si_value.sival_int = call;
    CHECK(!syscall(SYS_rt_tgsigqueueinfo, atoi(argv[1]), atoi(argv[2]), SIGSTKFLT, &info));
    int process = accept(listener, NULL, NULL);
    char answer[4096];
    send(process, "duration=1ms\n", 13, MSG_NOSIGNAL);
    if (read(process, answer, 1) != 1) return puts("no answer") < 0;
    printf("answer %c\n", answer[0]);
    while (read(process, answer, sizeof answer) > 0) {}
}
