/* deep_naps.c: runs a script that can sleep, and can set a filter that kills for any other system
 * call. The filter is set past the C library, so luaprof does not know of it. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "filter.h"

static int forbid(lua_State *L) {
    struct sock_filter steps[] = {NUMBER, IF_CALL(clock_nanosleep, ALLOW),
#ifndef __GLIBC__
                                  IF_CALL(nanosleep, ALLOW),
#endif
                                  IF_CALL(exit_group, ALLOW), RETURN(KILL_PROCESS)};
    (void)L;
    if (inline_prctl(PR_SET_NO_NEW_PRIVS, 1, 0) ||
        inline_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&FILTER(steps)))
        abort();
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
