// A program for linkers to work on. The test takes each line to belong to the function that last
// began in the first column, and expects no name with "unused" in the functions that it looks at.
#define KEPT __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

extern volatile int cell;

// Dropped code has to be long, to reach from address 0 to the live code.
#define UNUSED(name, bytes, ...) \
    __VA_ARGS__ int unused_##name(int x) { __asm__ volatile(".skip " #bytes); return unused_step(x + __COUNTER__); }
#define UNUSED_4(n, ...) \
    UNUSED(n##a, 4, __VA_ARGS__) UNUSED(n##b, 60, __VA_ARGS__) UNUSED(n##c, 132, __VA_ARGS__) UNUSED(n##d, 600, __VA_ARGS__)
#define UNUSED_16(n, ...) \
    UNUSED_4(n##a, __VA_ARGS__) UNUSED_4(n##b, __VA_ARGS__) UNUSED_4(n##c, __VA_ARGS__) UNUSED_4(n##d, __VA_ARGS__)
#define UNUSED_48(n, ...) UNUSED_16(n##a, __VA_ARGS__) UNUSED_16(n##b, __VA_ARGS__) UNUSED_16(n##c, __VA_ARGS__)

INLINED int unused_step(int x) {
    cell = cell * 31 + x;
    return cell;
}
