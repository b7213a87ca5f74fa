/* in_apk APK ENTRY: runs a library that lies uncompressed in a zip file, loaded as Android's linker
   does it: mapped straight from the file, and entered in the debuggers' list as APK!/ENTRY. The
   library has no relocations. Like a release app, this process is not dumpable. */
#include "host.h"
#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Where the entry's contents start, by its local header. */
static size_t find_entry(const unsigned char *zip, size_t bytes, const char *name) {
    const unsigned char *found = memmem(zip, bytes, name, strlen(name));
    CHECK(found && !memcmp(found - 30, "PK\3\4", 4));
    return found + strlen(name) + (found[-2] | found[-1] << 8) - zip;
}

int main(UNUSED int argc, char **argv) {
    int file = open(argv[1], O_RDONLY);
    struct stat status;
    CHECK(!fstat(file, &status));
    const unsigned char *zip = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    size_t start = find_entry(zip, status.st_size, argv[2]);
    const ElfW(Ehdr) *header = (const void *)(zip + start);
    const ElfW(Phdr) *segments = (const void *)(zip + start + header->e_phoff);

    static struct link_map entry;
    char *bias = mmap(NULL, 4 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++) {
        size_t slack = segment->p_vaddr % PAGE;
        int access = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
        if (segment->p_type == PT_DYNAMIC) entry.l_ld = (void *)(bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD)
            CHECK(mmap(bias + segment->p_vaddr - slack, segment->p_filesz + slack, access,
                       MAP_PRIVATE | MAP_FIXED, file, start + segment->p_offset - slack) != MAP_FAILED);
    }
    entry.l_addr = (ElfW(Addr))bias;
    CHECK(asprintf(&entry.l_name, "%s!/%s", argv[1], argv[2]) > 0);
    struct link_map *last = _r_debug.r_map;
    while (last->l_next) last = last->l_next;

    CHECK(!prctl(PR_SET_DUMPABLE, 0));
    last->l_next = &entry;
    REPEAT_FOR(0.2) ((void (*)(long))(bias + header->e_entry))(5000000);
    last->l_next = NULL;
}
