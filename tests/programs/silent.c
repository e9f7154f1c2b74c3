/* silent.c: waits on a timer from Lua, 20 times before and 20 times after it sets a seccomp filter.
 *
 *   unseen     Neither the filter nor the step before it passes the C library, and the filter kills
 *              for any call but the program's own.
 *   announced  The step before it does. The later waits are at a new place, on a new descriptor.
 *   refusing   The filter makes getrusage, getpeername and readlinkat fail.
 *   reopened   There is no filter. The later waits are on another file with the same descriptor. */
#include <errno.h>
#include <lauxlib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_CALL(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)
#define FILTER(steps) (&(struct sock_fprog){sizeof(steps) / sizeof *(steps), steps})

static struct sock_filter killing[] = {NUMBER, IF_CALL(ppoll, ALLOW), IF_CALL(exit_group, ALLOW),
                                       RETURN(KILL_PROCESS)};
static struct sock_filter refusing[] = {NUMBER, IF_CALL(getrusage, ERRNO | EPERM),
                                        IF_CALL(getpeername, ERRNO | EPERM),
                                        IF_CALL(readlinkat, ERRNO | EPERM), RETURN(ALLOW)};
static const char *mode;
static int fd;

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const void *mask);

static void inline_prctl(long option, long a, long b) {
#ifdef __x86_64__
    register long c __asm__("r10") = 0, d __asm__("r8") = 0;
    long result = SYS_prctl;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(option), "S"(a), "d"(b), "r"(c), "r"(d)
                     : "rcx", "r11", "memory");
    if (!result) return;
#endif
    (void)option, (void)a, (void)b;
    abort();
}

static int wait_a_moment(lua_State *L) {
    (void)L;
    return ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &(struct timespec){0, 1000000}, NULL);
}

static int change(lua_State *L) {
    (void)L;
    if (!strcmp(mode, "announced") || !strcmp(mode, "reopened")) {
        close(fd);
        if (eventfd(0, 0) != fd) abort();
    }
    if (!strcmp(mode, "reopened")) return 0;
    if (strcmp(mode, "announced") != 0)
        inline_prctl(PR_SET_NO_NEW_PRIVS, 1, 0);
    else if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        abort();
    if (strcmp(mode, "refusing") != 0)
        inline_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)FILTER(killing));
    else if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, FILTER(refusing)))
        abort();
    return 0;
}

static int leave(lua_State *L) {
    (void)L;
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
