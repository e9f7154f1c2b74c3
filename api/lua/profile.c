/* profile.c: the module "profile": what profile.lua needs from C. */
#include <time.h>

#include "lua/any_lua.h"
#include "luaprof.h"

EMBED(profile_chunk, "lua/profile.lua");

static int thread_seconds(lua_State *L) {
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    lua_pushnumber(L, (double)now.tv_sec + (double)now.tv_nsec / 1e9);
    return 1;
}

static int begin_zone(lua_State *L) {
    LUAPROF_CALL(begin_zone("profile", strlen("profile"), LUAPROF_PROFILE, L));
    return 0;
}

static int end_zone(lua_State *L) {
    LUAPROF_CALL(end_zone(LUAPROF_PROFILE, L));
    return 0;
}

MODULE lua_function luaopen_profile;

int luaopen_profile(lua_State *L) {
    load_chunk(L, profile_chunk, strlen(profile_chunk));
    lua_pushcclosure(L, thread_seconds, 0);
    lua_pushcclosure(L, begin_zone, 0);
    lua_pushcclosure(L, end_zone, 0);
    return call_chunk(L, 3);
}
