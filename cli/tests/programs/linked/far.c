#include "linked.h"

INLINED int far_step(int x) {
    cell = x ^ 0x55;
    return cell * 3;
}

KEPT int twin_far(int x) {
    return far_step(x) + cell;
}
