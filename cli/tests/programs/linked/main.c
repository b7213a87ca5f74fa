#include <stdlib.h>
#include "linked.h"

volatile int cell;
int twin_far(int), vendor(int), shapes(int);

UNUSED(long, 12000, )
// These share a section, so all but the first lie at an offset.
UNUSED_48(shared, __attribute__((section(".text.unused"))))

INLINED int scale(int x) {
    cell = x * 7;
    return cell + 1;
}

INLINED int scale_twice(int x) {
    int once = scale(x);
    return scale(once + cell);
}

KEPT static int hidden(int x) {
    for (int i = 0; i < cell; i++)
        x += scale_twice(i);
    return x;
}

KEPT int checked(int x) {
    if (__builtin_expect(cell == 77, 0)) {
        cell = scale(x);
        abort();
    }
    return hidden(x) + 3;
}

int checked_by_another_name(int) __attribute__((alias("checked")));

INLINED int left_step(int x) {
    cell = x ^ 0x55;
    return cell * 3;
}

KEPT int twin_left(int x) {
    return left_step(x) + cell;
}

INLINED int right_step(int x) {
    cell = x ^ 0x55;
    return cell * 3;
}

KEPT int twin_right(int x) {
    return right_step(x) + cell;
}

int main(int count, char **words) {
    (void)words;
    int sum = checked(count) + checked_by_another_name(cell) + vendor(count) + shapes(count);
    return sum + twin_left(count) + twin_right(sum) + twin_far(cell);
}
