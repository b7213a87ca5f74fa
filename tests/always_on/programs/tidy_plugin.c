/* A plugin that gets no work, and so first touches a thread's labels as it tidies up. */
#include "host.h"

static stackbeat_labels *labels;

__attribute__((constructor)) static void set_up(void) {
    MUST(stackbeat_labels_new(&(stackbeat_label){"plugin", "tidy"}, 1, &labels));
}

__attribute__((destructor)) static void tidy_up(void) {
    stackbeat_labels_apply(NULL);
    stackbeat_labels_free(labels);
}
