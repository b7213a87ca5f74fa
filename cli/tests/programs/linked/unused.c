// The linker drops this unit whole.
#include "linked.h"

UNUSED_48(alone, )
