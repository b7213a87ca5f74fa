/* Usage: real_art LIBRARY ENTRY OFFSET NEEDED...
 * Has the real libart.so list a dex file, and spins inside the entry of its switch interpreter,
 * with the bytecode at OFFSET as the dex pc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "sampling.h"

typedef void interpreter_entry(void *context, void (*body)(void *), const void *bytecode);

static void body(void *context) {
    (void)context;
    spin(25);
}

int main(int count, char **arguments) {
    assert(count >= 4);
    /* Debian's build does not name the libraries that it needs. */
    for (int i = 4; i < count; i++) dlopen(arguments[i], RTLD_NOW | RTLD_GLOBAL);
    struct link_map *art = dlopen(arguments[1], RTLD_NOW);
    assert(art);
    void (*list_dex)(void *thread, const void *dex_file) =
        dlsym(art, "_ZN3art24AddNativeDebugInfoForDexEPNS_6ThreadEPKNS_7DexFileE");
    /* Whichever field of a DexFile is the file's start or its header, this has it there. */
    char *dex = map_dex(), *dex_file[32];
    for (int i = 0; i < 32; i++) dex_file[i] = dex;
    list_dex(NULL, dex_file);

    start_profiler();
    interpreter_entry *entry = (interpreter_entry *)(art->l_addr + strtoul(arguments[2], NULL, 16));
    entry(NULL, body, dex + strtoul(arguments[3], NULL, 16));
    return stackbeat_stop();
}
