/* forking.c: a Lua host that forks all the time, until its input ends. Each child lives for the
 * milliseconds given, and in turn sleeps, waits in a call that no wrapper sees, or runs Lua. */
#include <lauxlib.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

static _Noreturn void be_child(lua_State *L, unsigned turn, long ms) {
    struct timespec life = {ms / 1000, ms % 1000 * 1000000};
    if (turn % 3 == 2 && luaL_dostring(L, "return 1")) abort();
    if (turn % 3 == 1) /* inside libc */
        thrd_sleep(&life, NULL);
    else
        nanosleep(&life, NULL);
    _exit(0);
}

int main(int count, char **arguments) {
    lua_State *L = luaL_newstate();
    signal(SIGCHLD, SIG_IGN);
    puts("ok");
    fflush(stdout);
    for (unsigned turn = 0; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 3) == 0; turn++)
        if (fork() == 0) be_child(L, turn, strtol(arguments[count - 1], NULL, 10));
    return 0;
}
