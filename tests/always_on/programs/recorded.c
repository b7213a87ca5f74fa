/* Sets labels and markers under `stackbeat record`. The first argument names the scene. */
#include "host.h"
#include <sys/stat.h>

/* Whether the recorder has written the text, which it does for a label with its first sample. */
static bool is_recorded(const char *text) {
    struct stat status;
    int file = open("stackbeat.sbt", O_RDONLY);
    if (file < 0) return false;
    CHECK(!fstat(file, &status));
    char *bytes = malloc(status.st_size + 1);
    ssize_t length = read(file, bytes, status.st_size);
    CHECK(length >= 0 && !close(file));
    bool is_there = memmem(bytes, length, text, strlen(text));
    free(bytes);
    return is_there;
}

/* A function that works under its own name, at least until the trace holds a text. */
#define STEP(name) \
    NOINLINE void name(const char *text) { do await_ticks(5); while (!is_recorded(text)); KEEP_FRAME(); }
STEP(early) STEP(prepared) STEP(cleared) STEP(inherited) STEP(in_child) STEP(in_parent)
STEP(largest) STEP(joined) STEP(clashing) STEP(last)

__attribute__((constructor)) static void before_main(void) { MUST(stackbeat_set_label("step", "is-early")); }

static stackbeat_labels *labels_of(const char *key, const char *value) {
    stackbeat_labels *labels;
    MUST(stackbeat_labels_new(&(stackbeat_label){key, value}, 1, &labels));
    return labels;
}

static void mark_at_exit(UNUSED void *value) { MUST(stackbeat_mark("ending")); }

static void *mark_on_thread(UNUSED void *argument) {
    pthread_key_t key;
    CHECK(!pthread_key_create(&key, mark_at_exit) && !pthread_setspecific(key, &key));
    pthread_setname_np(pthread_self(), "brief");
    /* A trace lists a thread under the name of its last entry, and samples are logged after markers. */
    await_ticks(4);
    MUST(stackbeat_mark("tap"));
    return NULL;
}

static void steps(bool has_own_profiler) {
    if (has_own_profiler) {
        stackbeat_config config;
        MUST(stackbeat_config_init(&config, sizeof config));
        config.rate_hz = 1000;
        MUST(stackbeat_start(&config));
        MUST(stackbeat_attach_file("own.sbt", NULL));
    }
    uint64_t start = stackbeat_span_begin();
    early("is-early");
    stackbeat_labels *ready = labels_of("step", "is-prepared"), *kept = labels_of("step", "is-inherited");
    stackbeat_labels_apply(ready);
    prepared("is-prepared");
    stackbeat_labels_apply(NULL);
    cleared("");
    join(spawn(mark_on_thread, NULL));
    MUST(stackbeat_span_end("frame", start));
    MUST(stackbeat_mark(""));
    MUST(stackbeat_set_label("", "nameless"));

    /* The next set that each process makes gets the same id. */
    stackbeat_labels_apply(kept);
    pid_t child = fork();
    if (!child) {
        inherited("is-inherited");
        MUST(stackbeat_set_label("step", "is-in_child"));
        in_child("is-in_child");
        MUST(stackbeat_mark("forked"));
        _exit(0);
    }
    MUST(stackbeat_set_label("step", "is-in_parent"));
    in_parent("is-in_parent");
    CHECK(!reap(child));
    if (has_own_profiler) MUST(stackbeat_stop());
}

/* Each waits for a line of input. */
NOINLINE void first_wait(void) { CHECK(read(0, &(char){0}, 1) == 1); }
NOINLINE void second_wait(void) { CHECK(read(0, &(char){0}, 1) == 1); }

static void *wait_twice(UNUSED void *argument) {
    MUST(stackbeat_set_label("step", "is-first_wait"));
    first_wait();
    MUST(stackbeat_set_label("step", "is-second_wait"));
    second_wait();
    return NULL;
}

static void use_largest_set(void) {
    char key[65] = {0}, value[257] = {0};
    stackbeat_labels_apply(NULL);
    for (char letter = 'a'; letter < 'a' + 16; letter++)
        MUST(stackbeat_set_label(memset(key, letter, 64), memset(value, letter - 'a' + 'A', 256)));
    largest(value);
}

/* Each copy numbers its sets from the same start. */
static void use_two_copies(void) {
    typeof(stackbeat_set_label) *set_in_copy = dlsym(load("./copy.so"), "stackbeat_set_label");
    CHECK(set_in_copy != stackbeat_set_label);
    MUST(set_in_copy("copy", "is-joined"));
    joined("is-joined");
    MUST(set_in_copy("step", "is-second"));
    MUST(set_in_copy("copy", "is-clashing"));
    clashing("is-clashing");
}

/* Values of many lengths, none of which repeats. */
static void label_requests(int from, int to) {
    for (char value[257]; from < to; from++) {
        snprintf(value, sizeof value, "%0*d", 8 + from % 240, from);
        MUST(stackbeat_set_label("request", value));
    }
}

static void flood(int signal) {
    early("is-early");
    CHECK(!kill(getppid(), signal));
    char recorder[64];
    snprintf(recorder, sizeof recorder, "/proc/%d/stat", getppid());
    for (char state = 0; signal == SIGSTOP && state != 'T'; rest(0.001)) {
        FILE *file = fopen(recorder, "r");
        CHECK(fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
    }
    for (int count = 0; count < 10000; count++) MUST(stackbeat_mark("flood"));
    label_requests(0, 30000);
    long before = own_status("RssAnon:");
    label_requests(30000, 200000);
    truth("growth_kib", own_status("RssAnon:") - before);
    if (signal == SIGKILL) return;
    CHECK(!kill(getppid(), SIGCONT));
    MUST(stackbeat_set_label("request", "is-last"));
    last("is-last");
}

int main(int argc, char **argv) {
    if (ASKED("steps")) steps(ASKED("own"));
    if (ASKED("early")) early("is-early");
    if (ASKED("waits")) join(spawn(wait_twice, NULL));
    if (ASKED("largest")) use_largest_set();
    if (ASKED("copies")) use_two_copies();
    if (ASKED("stopped")) flood(SIGSTOP);
    if (ASKED("killed")) flood(SIGKILL);
    return 0;
}
