/* A library whose constructor calls the program's copy of Stackbeat. $FIRST names the call. */
#include "host.h"

__attribute__((constructor)) static void before_program(void) {
    const char *call = getenv("FIRST");
    if (!strcmp(call, "set_label")) MUST(stackbeat_set_label("first", "set"));
    if (!strcmp(call, "mark")) MUST(stackbeat_mark("first"));
    if (!strcmp(call, "labels_new")) {
        stackbeat_labels *labels;
        MUST(stackbeat_labels_new((stackbeat_label[]){{"first", "made"}, {"step", "is-early"}}, 2, &labels));
        stackbeat_labels_apply(labels);
    }
}
