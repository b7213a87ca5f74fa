/* Runs the `main` of the library that its first argument names. */
#include "host.h"

int main(int argc, char **argv) {
    int (*run)(int, char **) = dlsym(load(argv[1]), "main");
    return run(argc - 1, argv + 1);
}
