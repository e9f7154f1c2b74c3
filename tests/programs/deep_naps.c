/* deep_naps.c: runs a script that can sleep, and can set a filter that kills for any other system
 * call. The filter is set past the C library, so luaprof does not know of it. */
#include <lauxlib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <lualib.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_CALL(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)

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

static int forbid(lua_State *L) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  IF_CALL(clock_nanosleep, ALLOW), IF_CALL(exit_group, ALLOW),
                                  RETURN(KILL_PROCESS)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    (void)L;
    inline_prctl(PR_SET_NO_NEW_PRIVS, 1, 0);
    inline_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&filter);
    return 0;
}

static int nap(lua_State *L) {
    (void)L;
    return usleep(1000);
}

static int leave(lua_State *L) {
    (void)L;
    _exit(0);
}

int main(int count, char **words) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "forbid", forbid);
    lua_register(L, "nap", nap);
    lua_register(L, "leave", leave);
    return luaL_dofile(L, words[count - 1]);
}
