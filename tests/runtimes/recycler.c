/* recycler.c: resets one suspended coroutine again and again, to run another body in it. */
#include "any_lua.h"

#if LUA_VERSION_NUM == 501
void lua_resetthread(lua_State *L, lua_State *co); /* OpenResty's */
#define RESET(L, co) lua_resetthread(L, co)
#elif LUA_VERSION_RELEASE_NUM >= 50406
#define RESET(L, co) lua_closethread(co, L)
#else
#define RESET(L, co) lua_resetthread(co)
#endif

int main(void) {
    lua_State *L = new_lua(), *co = lua_newthread(L);
    CHECK(luaL_dostring(L, "function first() coroutine.yield() end\n"
                           "function second() coroutine.yield() end") == 0);
    for (int i = 0; i < 100; i++) {
        lua_getglobal(co, i % 4 ? "first" : "second");
        CHECK(resume(co, 0) == LUA_YIELD);
        RESET(L, co);
    }
    lua_close(L);
    return 0;
}
