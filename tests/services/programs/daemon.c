// daemon SECONDS: exits with 7 at once, and leaves a daemon. That works for so long, makes the file
// `ready` with its pid, and then runs until the file `stop` exists. It logs the signals that it gets.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "work.h"

static void log_signal(int number) {
    char letter = number == SIGTERM ? 'T' : number == SIGHUP ? 'H' : number == SIGINT ? 'I' : '?';
    int log = open("signals", O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (write(log, &letter, 1) != 1) _exit(1);
    close(log);
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    if (fork()) _exit(7);
    if (setsid() < 0 || fork()) _exit(0);
    int signals[] = {SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGWINCH, SIGTTIN};
    for (int index = 0; index < 6; index++) signal(signals[index], log_signal);
    serve(atof(arguments[1]));
    FILE *ready = fopen("pid", "w");
    fprintf(ready, "%d\n", getpid());
    fclose(ready);
    rename("pid", "ready");
    while (access("stop", F_OK)) usleep(10000);
}
