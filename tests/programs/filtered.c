/* filtered.c: takes the steps that its arguments name: it gives up privileges, sets seccomp
 * filters, and then does things for which luaprof would like to make system calls. Most of the
 * filters kill for any call but the program's own. Built with -DINLINE, it can set one past the C
 * library. */
#include <errno.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "filter.h"

static struct sock_filter killing[] = {NUMBER,
                                       IF_CALL(prctl, ALLOW),
                                       IF_CALL(brk, ALLOW),
                                       IF_CALL(write, ALLOW),
                                       IF_CALL(clock_nanosleep, ALLOW),
#ifndef __GLIBC__
                                       IF_CALL(nanosleep, ALLOW),
#endif
                                       IF_CALL(mlockall, ALLOW),
                                       IF_CALL(setrlimit, ALLOW),
                                       IF_CALL(execve, ALLOW),
                                       IF_CALL(clone, ALLOW),
#if !defined __GLIBC__ || __GLIBC_MINOR__ >= 41 /* whose fork makes this call */
                                       IF_CALL(rt_sigprocmask, ALLOW),
#endif
#if !defined __GLIBC__ && defined SYS_fork
                                       IF_CALL(fork, ALLOW),
                                       IF_CALL(gettid, ALLOW),
                                       IF_CALL(set_tid_address, ALLOW),
                                       IF_CALL(mmap, ALLOW),
                                       IF_CALL(munmap, ALLOW),
#endif
                                       IF_CALL(set_robust_list, ALLOW),
                                       IF_CALL(wait4, ALLOW),
                                       IF_CALL(exit_group, ALLOW),
                                       RETURN(KILL_PROCESS)};
static struct sock_filter no_yield[] = {NUMBER, IF_CALL(sched_yield, KILL_PROCESS), RETURN(ALLOW)};
static struct sock_filter refusing[] = {NUMBER, IF_CALL(rt_sigprocmask, ERRNO | EPERM),
                                        RETURN(ALLOW)};

static long set_inline(const struct sock_fprog *filter) {
#ifdef INLINE
    return inline_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)filter);
#else
    (void)filter;
    return -1;
#endif
}

static long confine(const char *step) {
    if (!strcmp(step, "drop")) return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (!strcmp(step, "syscall_drop")) return syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (!strcmp(step, "inline")) return set_inline(&FILTER(killing));
    if (!strcmp(step, "syscall"))
        return syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &FILTER(killing), 0, 0);
    if (!strcmp(step, "prctl")) return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &FILTER(killing));
    if (!strcmp(step, "no_yield"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &FILTER(no_yield));
    if (!strcmp(step, "refusing"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &FILTER(refusing));
    return 0;
}

static int nap(lua_State *L) {
    (void)L;
    return usleep(1000);
}

static void go_on_in_child(void) {
    int status = 1;
    pid_t child = fork();
    if (child) _exit(waitpid(child, &status, 0) != child || status);
}

static void act(const char *step, lua_State *L, const struct rlimit *limit) {
    if (!strcmp(step, "mlockall")) mlockall(MCL_CURRENT | MCL_ONFAULT);
    if (!strcmp(step, "setrlimit")) syscall(SYS_setrlimit, RLIMIT_AS, limit);
    if (!strcmp(step, "exec")) execl("/no/such/program", "nothing", (char *)NULL);
    if (!strcmp(step, "fork")) go_on_in_child();
    for (int i = 0; i < 5 && !strcmp(step, "naps"); i++) nap(L);
    for (int i = 0; i < 10000 && !strcmp(step, "writes"); i++) (void)!write(-1, "", 0);
    if (!strcmp(step, "lua") &&
        luaL_dostring(L, "local step = coroutine.wrap(function() nap() coroutine.yield() end)"
                         "step() step()"))
        _exit(3);
}

int main(int count, char **steps) {
    struct rlimit limit;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "nap", nap);
    getrlimit(RLIMIT_AS, &limit);
    for (int i = 1; i < count; i++) {
        if (confine(steps[i])) return 2;
        act(steps[i], L, &limit);
    }
    return 0;
}
