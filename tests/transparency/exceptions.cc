/* C++ exceptions must unwind through the frames that stand in for Lua's functions, and run the
 * destructors on their way. For a Lua that itself throws. */
#include <cstdio>
#include <stdexcept>

#include <lua.hpp>

struct witness {
    const char *name;
    ~witness() {
        std::printf("unwound %s\n", name);
    }
};

static int throw_exception(lua_State *) {
    witness frame{"thrower"};
    throw std::runtime_error("thrown");
}

/* A call into another state passes through a frame of the profiler's. */
static int call_in_new_thread(lua_State *L) {
    witness frame{"caller"};
    lua_State *other = lua_newthread(L);
    lua_pushcfunction(other, throw_exception);
    try {
        lua_call(other, 0, 0);
    } catch (const std::runtime_error &error) {
        std::printf("caught %s\n", error.what());
    }
    return 0;
}

static int call_argument(lua_State *L) {
    witness frame{"protected"};
    lua_call(L, 0, 0);
    return 0;
}

int main() {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "throw_exception", throw_exception);
    lua_register(L, "call_in_new_thread", call_in_new_thread);
    lua_register(L, "call_argument", call_argument);
    return luaL_dostring(L, "local function body()\n"
                            "  print(pcall(call_argument, function() error('raised', 0) end))\n"
                            "  coroutine.yield()\n"
                            "  call_in_new_thread()\n"
                            "  throw_exception()\n"
                            "end\n"
                            "local co = coroutine.create(body)\n"
                            "for _ = 1, 3 do print((coroutine.resume(co))) end");
}
