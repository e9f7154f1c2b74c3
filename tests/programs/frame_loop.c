/* frame_loop.c: sleeps and calls the function that a script returns, as a game does each frame. */
#include <lauxlib.h>
#include <lualib.h>
#include <unistd.h>

int main(int count, char **arguments) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int failed = count != 2 || luaL_dofile(L, arguments[1]);
    for (int frame = 1; frame <= 5 && !failed; frame++) {
        usleep(16000);
        lua_pushvalue(L, -1);
        lua_pushinteger(L, frame);
        failed = lua_pcall(L, 1, 0, 0);
    }
    lua_close(L);
    return failed;
}
