/* Runs `outer` of layered.c: its own, or that of each library among its arguments. Words before a
   library say what to do to it first. */
#include "host.h"
#include <link.h>

typedef void Outer(int (*goes_on)(void), void (*pause)(void));
Outer outer __attribute__((weak));

static double work_ends, ticks_end;
static NOINLINE int goes_on(void) { return is_cpu_time_left(work_ends, &ticks_end); }
static NOINLINE void pause_briefly(void) { rest(0.15); KEEP_FRAME(); }

static NOINLINE void run(Outer *function) {
    work_ends = thread_cpu() + 0.2, ticks_end = 0;
    function(goes_on, pause_briefly);
    KEEP_FRAME();
}

/* It ends with a sleep, in which the logger takes all the samples. */
static NOINLINE void run_with_no_descriptor_free(Outer *function) {
    struct rlimit usual;
    CHECK(!getrlimit(RLIMIT_NOFILE, &usual) && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}));
    run(function);
    CHECK(!setrlimit(RLIMIT_NOFILE, &usual));
}

/* The segment that holds some code, in whole pages. */
struct segment {
    char *code, *start;
    size_t bytes, offset;
    const char *path;
};

static int find_segment(struct dl_phdr_info *info, UNUSED size_t size, void *data) {
    struct segment *found = data;
    for (const ElfW(Phdr) *it = info->dlpi_phdr; it < info->dlpi_phdr + info->dlpi_phnum; it++) {
        char *start = (char *)info->dlpi_addr + it->p_vaddr;
        if (it->p_type != PT_LOAD || found->code < start || found->code >= start + it->p_filesz) continue;
        size_t into_page = it->p_vaddr % PAGE;
        found->start = start - into_page, found->offset = it->p_offset - into_page;
        found->bytes = (into_page + it->p_filesz + PAGE - 1) / PAGE * PAGE;
        found->path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    }
    return 0;
}

static struct segment segment_of(Outer *function) {
    struct segment found = {.code = (char *)function};
    dl_iterate_phdr(find_segment, &found);
    CHECK(found.start);
    return found;
}

/* As loaders for huge pages do, into anonymous memory or a file that has no name. */
static void move_code(Outer *function, int file) {
    struct segment text = segment_of(function);
    CHECK(file < 0 || !ftruncate(file, text.bytes));
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *copy = mmap(NULL, text.bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, text.start, text.bytes);
    __builtin___clear_cache(copy, copy + text.bytes);
    CHECK(!mprotect(copy, text.bytes, PROT_READ | PROT_EXEC));
    CHECK(mremap(copy, text.bytes, text.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, text.start) == text.start);
}

/* Maps the code's segment again, or the file from its start. */
static Outer *map_again(Outer *function, bool from_start) {
    struct segment text = segment_of(function);
    size_t before = from_start ? text.offset : 0;
    int file = open(text.path, O_RDONLY);
    char *again = mmap(NULL, before + text.bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, text.offset - before);
    CHECK(again != MAP_FAILED && !close(file));
    return (Outer *)(again + before + (text.code - text.start));
}

static void *load_from_memory(const char *path) {
    static char bytes[1 << 20];
    int from = open(path, O_RDONLY), to = memfd_create("unpacked", 0);
    ssize_t length = read(from, bytes, sizeof bytes);
    CHECK(length > 0 && write(to, bytes, length) == length && !close(from) && !unlink(path));
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", to);
    void *library = load(name);
    CHECK(!close(to));
    return library;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!strchr(argv[i], '/') && strcmp(argv[i], "own")) continue;
        void *library = !strchr(argv[i], '/') ? NULL : ASKED("memfd") ? load_from_memory(argv[i]) : load(argv[i]);
        Outer *function = library ? (Outer *)dlsym(library, "outer") : outer;
        if (ASKED("deleted")) CHECK(!unlink(library ? argv[i] : argv[0]));
        if (ASKED("unlinks")) CHECK(!unlink(segment_of(function).path));
        if (ASKED("replaced")) CHECK(!rename("next", library ? argv[i] : argv[0]));
        if (ASKED("anonymous")) move_code(function, -1);
        if (ASKED("nameless")) move_code(function, memfd_create("huge pages", 0));
        if (ASKED("again") || ASKED("whole-again")) function = map_again(function, ASKED("whole-again"));
        if (ASKED("starved")) run_with_no_descriptor_free(function);
        for (int round = ASKED("long") ? 8 : 1; round--;) run(function);
        if (ASKED("unloaded")) CHECK(!dlclose(library));
    }
}
