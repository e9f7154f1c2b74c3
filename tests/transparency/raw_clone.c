/* Children made without fork's handlers must not write into their parent's event buffer, and one
 * that shares its parent's memory must not take the parent's place. */
#include "common.h"
#include <sched.h>
#include <sys/syscall.h>

static int work(void *unused) {
    (void)unused;
    busy_lua(5);
    return 3;
}

static int only_wait(void *unused) {
    (void)unused;
    return poll(NULL, 0, 3) + 4;
}

static void finish(const char *name, pid_t child) {
    if (child == 0) _exit(work(NULL));
    busy_lua(5);
    printf("%s: %d\n", name, reap(child));
}

int main(void) {
    static _Alignas(16) char stack[256 << 10];
    busy_lua(5);
#if !defined __GLIBC__ || __GLIBC_MINOR__ >= 34
    finish("_Fork", _Fork());
#endif
    finish("system call", (pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L));
    finish("clone", clone(work, stack + sizeof stack, SIGCHLD, NULL));
    finish("shared memory",
           clone(only_wait, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
    return 0;
}
