/* lua_yieldk leaves by longjmp, skipping the rest of any wrapper; contexts,
 * continuations and result counts must come through unchanged. */
#include "common.h"

static int count_down(lua_State *L, int status, lua_KContext left) {
    (void)status;
    lua_settop(L, 0);
    lua_pushinteger(L, left);
    return left == 0 ? 1 : lua_yieldk(L, 1, left - 1, count_down);
}

static int start(lua_State *L) {
    return count_down(L, 0, 20000);
}

int main(void) {
    lua_State *L = new_lua();
    lua_State *co = lua_newthread(L);
    long long total = 0;
    int status;
    lua_pushcfunction(co, start);
    do {
        status = counted_resume(co, 0);
        CHECK(lua_gettop(co) == 1 && lua_gettop(L) == 1);
        total += lua_tointeger(co, -1);
        lua_pop(co, 1);
    } while (status == LUA_YIELD);
    printf("status %d, total %lld\n", status, total);
    return 0;
}
