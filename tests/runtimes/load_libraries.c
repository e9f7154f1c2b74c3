/* load_libraries.c: a host that links no Lua, and loads any number with RTLD_LOCAL.
 *
 * load_libraries SCRIPT STEP...: a path loads that library, "run" runs the script in each that is
 * loaded, and "close" unloads them all. With -DEARLY="PATH", that one is loaded before any
 * library's constructor runs.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LIBRARIES 32

#ifndef MODE
#define MODE (RTLD_NOW | RTLD_LOCAL)
#endif

/* The supported ABIs let a function ignore further arguments, so one type suits every version. */
typedef long function(long a, long b, long c, long d, long e, long f);

/* `names` are those that the function has in different versions, and with C++ linkage. */
static long call(void *library, const char *names, long a, long b) {
    function *found = NULL;
    char name[64];
    for (int length; !found && sscanf(names, "%63s%n", name, &length) == 1; names += length)
        found = (function *)dlsym(library, name);
    if (!found) abort();
    return found(a, b, 0, 0, 0, 0);
}

static int run(void *library, const char *script) {
    static const char load[] = "luaL_loadfilex luaL_loadfile _Z14luaL_loadfilexP9lua_StatePKcS2_";
    static const char pcall[] = "lua_pcallk lua_pcall _Z10lua_pcallkP9lua_StateiiilPFiS0_ilE";
    long state = call(library, "luaL_newstate _Z13luaL_newstatev", 0, 0);
    call(library, "luaL_openselectedlibs luaL_openlibs _Z13luaL_openlibsP9lua_State", state, ~0L);
    int failed =
        (int)call(library, load, state, (long)script) || (int)call(library, pcall, state, 0);
    call(library, "lua_close _Z9lua_closeP9lua_State", state, 0);
    return failed;
}

static void *libraries[MAX_LIBRARIES];
static int count;

#ifdef EARLY
extern char **environ;

static void load_early(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    environ = environment; /* libc has not set it yet, and dlopen passes it on */
    libraries[count++] = dlopen(EARLY, MODE);
}
__attribute__((section(".preinit_array"), used)) static __typeof__(load_early) *first = load_early;
#endif

int main(int argc, char **argv) {
    int failures = 0;
    for (int step = 2; step < argc && count < MAX_LIBRARIES; step++) {
        if (strcmp(argv[step], "run") == 0) {
            for (int i = 0; i < count; i++) failures += run(libraries[i], argv[1]);
        } else if (strcmp(argv[step], "close") == 0) {
            while (count) failures += dlclose(libraries[--count]);
        } else if (!(libraries[count++] = dlopen(argv[step], MODE))) {
            fprintf(stderr, "%s\n", dlerror());
            return 2;
        }
    }
    return failures != 0;
}
