/* compat_16k SHIFT LIBRARY...: runs libraries that are loaded as Android's linker does it in 16 KB
   compatibility mode: read into anonymous memory, SHIFT bytes from its start, and entered in the
   debuggers' list. Each takes the place of the one before. They have no relocations. */
#include "host.h"
#include <link.h>
#include <sys/prctl.h>

enum { SMALL_PAGE = 4 << 10, ROOM = 64 << 10 };

/* Returns the entry point. */
static void *read_into(char *bias, const char *path, struct link_map *entry) {
    int file = open(path, O_RDONLY);
    ElfW(Ehdr) header;
    CHECK(read(file, &header, sizeof header) == sizeof header);
    for (int index = 0; index < header.e_phnum; index++) {
        ElfW(Phdr) segment;
        CHECK(pread(file, &segment, sizeof segment, header.e_phoff + index * sizeof segment) > 0);
        size_t slack = segment.p_offset % SMALL_PAGE;
        if (segment.p_type == PT_DYNAMIC) entry->l_ld = (void *)(bias + segment.p_vaddr);
        if (segment.p_type == PT_LOAD)
            CHECK(pread(file, bias + segment.p_vaddr - slack, segment.p_filesz + slack, segment.p_offset - slack) >= 0);
    }
    close(file);
    entry->l_addr = (ElfW(Addr))bias, entry->l_name = (char *)path;
    return bias + header.e_entry;
}

static void let_copies_be_unwound(void) {
    if (is_embedded()) MUST(stackbeat_flush());
    else rest(0.5);
}

int main(int argc, char **argv) {
    static struct link_map entry;
    struct link_map *last = _r_debug.r_map;
    while (last->l_next) last = last->l_next;
    char *room = fenced(ROOM);
    outgrow_first_ticks();
    for (int index = 2; index < argc; index++) {
        CHECK(!mprotect(room, ROOM, PROT_READ | PROT_WRITE));
        memset(room, 0, ROOM);
        void (*run)(long) = (void (*)(long))read_into(room + atol(argv[1]), argv[index], &entry);
        /* As on a phone, this fails unless the kernel has such labels and the name is short. */
        prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, room, ROOM, "library.so (compat loaded)");
        __builtin___clear_cache(room, room + ROOM);
        CHECK(!mprotect(room, ROOM, PROT_READ | PROT_EXEC));
        last->l_next = &entry;
        double start = thread_cpu();
        /* Copies from before the unwinder has seen a library replaced get no name. */
        REPEAT_FOR(0.02) run(1000000);
        let_copies_be_unwound();
        REPEAT_FOR(0.2) run(1000000);
        truth(basename(argv[index]), thread_cpu() - start);
        let_copies_be_unwound();
        last->l_next = NULL;
    }
}
