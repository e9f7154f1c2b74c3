/* Lua loaded with RTLD_LOCAL is invisible to RTLD_NEXT. It must also unload
 * on dlclose, and work when loaded again at a different address. */
#include "dlopen_lua.h"
#include <sys/mman.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        void *library = open_lua_library("liblua5.4.so.0");
        Dl_info info;
        CHECK(dladdr(dlsym(library, "lua_close"), &info));
        sum_yields(library);
        CHECK(dlclose(library) == 0);
        printf("unloaded: %s\n", yes_no(!dlopen("liblua5.4.so.0", RTLD_NOW | RTLD_NOLOAD)));
        /* Occupy the old address, so that a cached function pointer faults. */
        (void)mmap(info.dli_fbase, 128 << 10, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    }
    return 0;
}
