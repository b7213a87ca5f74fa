/* Unpacks a library onto a file system of its own, and unmounts that as soon as it is done with it. */
#include "host.h"
#include <sys/mount.h>

int main(void) {
    for (int round = 0; round < 20; round++) {
        CHECK(!mount("none", "box", "tmpfs", 0, NULL) && !system("cp packed box"));
        CHECK(!dlclose(load("box/packed")) && !umount("box"));
    }
}
