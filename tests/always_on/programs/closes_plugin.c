/* closes_plugin PLUGIN [unloads]: opens and closes it on a thread, which then works and ends. */
#include "host.h"

static void *use_plugin(void *path) {
    CHECK(!dlclose(load(path)));
    await_ticks(10);
    return NULL;
}

int main(int argc, char **argv) {
    join(spawn(use_plugin, argv[1]));
    if (ASKED("unloads")) CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    return 0;
}
