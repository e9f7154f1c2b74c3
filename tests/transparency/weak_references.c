/* A host for several Luas asks by weak references which functions its Lua has. The profiler's
 * exports must not answer for it. */
#include "common.h"

void has_close_thread(void) __asm__("lua_closethread") __attribute__((weak));
void has_load_with_mode(void) __asm__("lua_loadx") __attribute__((weak));

int main(void) {
    busy_lua(5);
    printf("lua_closethread: %s\n", yes_no(has_close_thread != NULL));
    printf("lua_loadx: %s\n", yes_no(has_load_with_mode != NULL));
    return 0;
}
