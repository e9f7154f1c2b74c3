/* hidden_child.c: has a Lua, and a child that no ordinary user may look into. */
#include <lauxlib.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void) {
    if (!luaL_newstate()) return 1;
    if (fork() == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        puts("ok");
        fflush(stdout);
    }
    return getchar() != EOF;
}
