/* Runs a command under a seccomp filter that kills it for process_vm_readv. */
#include "filter.h"

int main(UNUSED int argc, char **argv) {
    forbid_call(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    execv(argv[1], argv + 1);
    FAIL("cannot run %s\n", argv[1]);
}
