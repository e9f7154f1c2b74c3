/* own_asan_options.c: a host that has options of its own for AddressSanitizer. It resumes a
 * coroutine 100 times, and with an argument it then reads freed memory. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>

const char *__asan_default_options(void) {
    return "exitcode=42:detect_leaks=0:symbolize=0";
}

int main(int count, char **arguments) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_dostring(L, "for _ = 1, 100 do coroutine.wrap(type)(1) end print('done')")) return 1;
    volatile char *volatile freed = malloc(1);
    free((void *)freed);
    (void)arguments;
    return count > 1 ? *freed : 3; // NOLINT(clang-analyzer-unix.Malloc): for ASan to find
}
