// ways work SECONDS: works for so long, and prints its user, descriptors and environment.
// ways UID WAY...: becomes that user, and starts the above in each way.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static void describe(void) {
    printf("user %d has", getuid());
    for (int number = 0; number < 1024; number++)
        if (fcntl(number, F_GETFD) >= 0) printf(" %d", number);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "_=", 2)) printf(" %s", *variable);
    printf("\n");
    fflush(stdout);
}

static void start(const char *way) {
    char *arguments[] = {"./ways", "work", "0.05", NULL}, *command = "./ways work 0.05", line[4096];
    pid_t child = 0;
    if (!strcmp(way, "system")) {
        assert(system(command) == 0);
    } else if (!strcmp(way, "popen")) {
        FILE *output = popen(command, "r");
        while (fgets(line, sizeof line, output)) fputs(line, stdout);
        assert(pclose(output) == 0);
    } else if (!strcmp(way, "missing")) {
        assert(execv("missing", arguments) == -1 && errno == ENOENT);
    } else if (!strncmp(way, "spawn", 5)) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        if (!strcmp(way, "spawn-closefrom")) posix_spawn_file_actions_addclosefrom_np(&actions, 3);
        if (!strcmp(way, "spawn-close"))
            for (int number = 3; number < 1024; number++) posix_spawn_file_actions_addclose(&actions, number);
        posix_spawn_file_actions_addopen(&actions, 3, "/dev/null", O_RDONLY, 0);
        posix_spawn_file_actions_adddup2(&actions, 1, 4);
        assert(posix_spawn(&child, "./ways", strcmp(way, "spawn") ? &actions : NULL, NULL, arguments, environ) == 0);
    } else if (!strcmp(way, "vfork")) {
        pid_t made = vfork();
        if (!made) _exit(execv("./ways", arguments));
        child = made;
    } else if (!(child = fork())) {
        closefrom(3);
        _exit(execv("./ways", arguments));
    }
    int status = 0;
    assert(!child || (waitpid(child, &status, 0) == child && status == 0));
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "work")) {
        serve(atof(arguments[2]));
        describe();
        return 0;
    }
    int user = atoi(arguments[1]);
    assert(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
    for (int index = 2; index < count; index++) {
        start(arguments[index]);
        describe();
    }
}
