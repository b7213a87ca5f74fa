// Preloaded by `run.sh --release`. It does to the process what the zygote does to a release app's.
#define _GNU_SOURCE
#include <err.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { APP_ID = 10123 };

// bionic makes up an entry for an app's id, and the class library does not start without one.
int getpwuid_r(uid_t id, struct passwd *entry, char *buffer, size_t size, struct passwd **result) {
    (void)buffer, (void)size;
    *entry = (struct passwd){.pw_name = "u0_a123", .pw_uid = id, .pw_gid = id, .pw_dir = "/data", .pw_shell = "/bin/sh"};
    *result = entry;
    return 0;
}

__attribute__((constructor)) static void become_release_app(void) {
    unsetenv("LD_PRELOAD");
    // Root can read its own /proc files even when it is not dumpable.
    if (geteuid() == 0 && (setgroups(0, NULL) || setgid(APP_ID) || setuid(APP_ID))) {
        err(1, "cannot take an app's user id");
    }
    if (prctl(PR_SET_DUMPABLE, 0)) {
        err(1, "cannot stop being dumpable");
    }
}
