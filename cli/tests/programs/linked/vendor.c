// Built without DWARF, like a vendor's static library.
#include "linked.h"

KEPT int vendor(int x) {
    for (int i = 0; i < x; i++)
        cell = cell / 3 + i;
    return cell;
}
