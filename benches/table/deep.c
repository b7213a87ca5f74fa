/* A deep stack of distinct functions, so that an unwinder needs a rule for each frame. */
#include "common.h"

enum { LINKS = 512, /* _start, two frames of libc, main, call_under and the leaf. */ OTHER_FRAMES = 6 };
static void (*links[LINKS + 1])(int);

#define X16(F, h) F(h##0) F(h##1) F(h##2) F(h##3) F(h##4) F(h##5) F(h##6) F(h##7) \
    F(h##8) F(h##9) F(h##a) F(h##b) F(h##c) F(h##d) F(h##e) F(h##f)
#define X256(F, h) X16(F, h##0) X16(F, h##1) X16(F, h##2) X16(F, h##3) X16(F, h##4) X16(F, h##5) \
    X16(F, h##6) X16(F, h##7) X16(F, h##8) X16(F, h##9) X16(F, h##a) X16(F, h##b) X16(F, h##c) \
    X16(F, h##d) X16(F, h##e) X16(F, h##f)
#define DEFINE(n) \
    NOINLINE void link_##n(int left) { volatile int pad[6] = {0x##n}; links[left - 1](left - 1); (void)pad[0]; }
#define ENTER(n) links[0x##n + 1] = link_##n;

X256(DEFINE, 0) X256(DEFINE, 1)

/* Called from main, runs `leaf` as the last of `frames` frames. */
NOINLINE void call_under(int frames, void (*leaf)(int)) {
    int left = frames - OTHER_FRAMES;
    if (left < 0 || left > LINKS) fputs("the number of frames is out of range\n", stderr), exit(2);
    links[0] = leaf;
    X256(ENTER, 0) X256(ENTER, 1)
    links[left](left);
    KEEP_FRAME();
}
