#include "linked.h"

namespace geometry {

template <int Sides>
KEPT int perimeter(int side) {
    cell = side * Sides;
    return cell - Sides;
}

INLINED int square(int side) {
    cell = side;
    return cell * side;
}

KEPT static int pair_one(int x) {
    return square(x) - cell;
}

KEPT static int pair_two(int x) {
    return square(x) - cell;
}

}

extern "C"
KEPT int shapes(int x) {
    using namespace geometry;
    return perimeter<3>(x) + perimeter<5>(x) + pair_one(x) + pair_two(cell);
}
