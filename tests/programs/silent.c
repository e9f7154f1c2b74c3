/* silent.c: waits on a timer from Lua, 20 times before and 20 times after it sets a seccomp filter.
 *
 *   unseen     Neither the filter nor the step before it passes the C library, and the filter kills
 *              for any call but the program's own.
 *   announced  The step before it does. The later waits are at a new place, on a new descriptor.
 *   refusing   The filter makes getrusage, getpeername and readlinkat fail.
 *   reopened   There is no filter. The later waits are on another file with the same descriptor.
 *
 * Prints how many of the waits slept. One that is preempted until its time is up does not. */
#define _GNU_SOURCE
#include <errno.h>
#include <lauxlib.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "filter.h"

static struct sock_filter killing[] = {ALLOW_INLINE_CALLS, NUMBER, IF_CALL(ppoll, ALLOW),
                                       IF_CALL(exit_group, ALLOW), RETURN(KILL_PROCESS)};
static struct sock_filter refusing[] = {ALLOW_INLINE_CALLS,
                                        NUMBER,
                                        IF_CALL(getrusage, ERRNO | EPERM),
                                        IF_CALL(getpeername, ERRNO | EPERM),
                                        IF_CALL(readlinkat, ERRNO | EPERM),
                                        RETURN(ALLOW)};
static const char *mode;
static int fd, slept;

static long sleeps(void) {
    struct rusage usage = {0};
    if (inline_call(SYS_getrusage, RUSAGE_THREAD, (long)&usage, 0)) abort();
    return usage.ru_nvcsw;
}

static int wait_a_moment(lua_State *L) {
    long before = sleeps();
    (void)L;
    if (ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &(struct timespec){0, 1000000}, NULL)) abort();
    slept += sleeps() > before;
    return 0;
}

static long wrapped_prctl(long option, long a, long b) {
    return prctl((int)option, a, b, 0, 0);
}

static int change(lua_State *L) {
    (void)L;
    if (!strcmp(mode, "announced") || !strcmp(mode, "reopened")) {
        close(fd);
        if (eventfd(0, 0) != fd) abort();
    }
    if (!strcmp(mode, "reopened")) return 0;
    bool announces = !strcmp(mode, "announced"), refuses = !strcmp(mode, "refusing");
    struct sock_fprog filter = refuses ? FILTER(refusing) : FILTER(killing);
    if ((announces ? wrapped_prctl : inline_prctl)(PR_SET_NO_NEW_PRIVS, 1, 0) ||
        (refuses ? wrapped_prctl : inline_prctl)(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                                                 (long)&filter))
        abort();
    return 0;
}

static int leave(lua_State *L) {
    char text[16];
    (void)L;
    inline_call(SYS_write, STDOUT_FILENO, (long)text, snprintf(text, sizeof text, "%d\n", slept));
    _exit(0);
}

int main(int count, char **words) {
    lua_State *L = luaL_newstate();
    mode = words[count - 1];
    fd = timerfd_create(CLOCK_MONOTONIC, 0);
    lua_register(L, "wait", wait_a_moment);
    lua_register(L, "change", change);
    lua_register(L, "leave", leave);
    lua_pushboolean(L, !strcmp(mode, "announced"));
    lua_setglobal(L, "moves");
    return luaL_dostring(L, "for i = 1, 40 do\n"
                            "  if i == 21 then change() end\n"
                            "  if moves and i > 20 then wait() else\n"
                            "    wait() end\n"
                            "end leave()");
}
