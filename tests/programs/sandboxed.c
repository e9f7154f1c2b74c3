/* sandboxed.c: installs a seccomp filter, and then changes its identity or starts a program.
 *
 *   sandboxed FILTER ACTION [PROGRAM ARGUMENT...]
 *
 * The filter "bare" allows only what the action needs, "no_shm" kills for System V memory,
 * "futexless" for a futex, and "mild" for nothing that matters. A program gets the environment as
 * it was before the filter. The action "load" takes a library for a program, and calls its `main`.
 * Built with -DINLINE, it sets the filter past the C library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "filter.h"

static struct sock_filter bare[] = {NUMBER,
                                    IF_CALL(setuid, ALLOW),
                                    IF_CALL(chroot, ALLOW),
                                    IF_CALL(setns, ALLOW),
                                    IF_CALL(execve, ALLOW),
                                    IF_CALL(exit_group, ALLOW),
                                    RETURN(KILL_PROCESS)};
static struct sock_filter no_shm[] = {NUMBER, IF_CALL(shmat, KILL_PROCESS),
                                      IF_CALL(shmctl, KILL_PROCESS), RETURN(ALLOW)};
static struct sock_filter futexless[] = {NUMBER, IF_CALL(futex, KILL_PROCESS), RETURN(ALLOW)};
static struct sock_filter mild[] = {NUMBER, IF_CALL(reboot, KILL_PROCESS), RETURN(ALLOW)};

static long control(long option, long a, long b) {
#ifdef INLINE
    return inline_prctl(option, a, b);
#else
    return prctl((int)option, a, b, 0, 0);
#endif
}

static int load(int count, char **words) {
    void *library = dlopen(words[0], RTLD_NOW);
    return library ? ((int (*)(int, char **))dlsym(library, "main"))(count, words) : 2;
}

static int start(const char *action, char **command, char **environment) {
    pid_t child = 0;
    int status = 1;
    if (strcmp(action, "system") == 0) return system(command[0]) != 0;
    if (strcmp(action, "execv") == 0) return execv(command[0], command);
    if (strcmp(action, "posix_spawn") == 0) {
        posix_spawn(&child, command[0], NULL, NULL, command, environment);
    } else if ((child = fork()) == 0) {
        if (strcmp(action, "execle") == 0)
            execle(command[0], command[0], command[1], NULL, environment);
        if (strcmp(action, "raw") == 0) syscall(SYS_execve, command[0], command, environment);
        _exit(1);
    }
    return waitpid(child, &status, 0) != child || status != 0;
}

int main(int count, char **words) {
    static char *environment[4096];
    if (count < 3) return 2;
    for (int i = 0; environ[i] && i < 4095; i++) environment[i] = strdup(environ[i]);
    struct sock_fprog filter = words[1][0] == 'b'   ? FILTER(bare)
                               : words[1][0] == 'n' ? FILTER(no_shm)
                               : words[1][0] == 'f' ? FILTER(futexless)
                                                    : FILTER(mild);
    if (control(PR_SET_NO_NEW_PRIVS, 1, 0) ||
        control(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&filter))
        return 2;
    if (strcmp(words[2], "load") == 0) return load(count - 3, words + 3);
    if (strcmp(words[2], "identity") != 0) _exit(start(words[2], words + 3, environment));
    (void)!chroot("/"); /* these may fail, as long as they return */
    (void)!setns(-1, 0);
    (void)!setuid(0);
    _exit(0);
}
