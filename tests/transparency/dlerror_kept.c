/* Finding Lua and the wrapped functions must not set or clear dlerror, and dlsym must not find a
 * Lua function that the program's Lua lacks. */
#include "common.h"
#include <dlfcn.h>

int main(void) {
    static const char *const names[] = {"lua_resume",      "lua_yieldk",      "lua_loadx",
                                        "lua_resetthread", "lua_closethread", "lua_pcallk",
                                        "lua_pcall",       "lua_cpcall"};
    printf("error at start: %s\n", yes_no(dlerror() != NULL));
    CHECK(dlopen("/nonexistent/library.so", RTLD_NOW) == NULL);
    busy_lua(5);
    usleep(2000);
    printf("pending: %s\n", dlerror());
    for (size_t i = 0; i < COUNT(names); i++)
        printf("%s: %s\n", names[i], yes_no(dlsym(RTLD_DEFAULT, names[i]) != NULL));
    dlerror();
    CHECK(dlopen("liblua5.2.so.0", RTLD_NOW) != NULL);
    printf("error after loading a Lua: %s\n", yes_no(dlerror() != NULL));
    return 0;
}
