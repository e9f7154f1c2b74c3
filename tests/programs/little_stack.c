/* little_stack.c: prints how many bytes of a fiber's stack each of several calls takes, each the
 * first of its kind, outside Lua and then within it. Link it with -z now. */
#include <lauxlib.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>

#define PAINT 0xa5

static _Alignas(64) unsigned char stack[1 << 16];
static int ends[2];
static lua_State *coroutine;

static void send_byte(void) {
    if (write(ends[0], "x", 1) != 1) abort();
}

static void nap(void) {
    usleep(1000);
}

static void await_peer(void) {
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1);
}

static void resume(void) {
    int results;
    lua_resume(coroutine, NULL, 0, &results);
}

static void measure(const char *name, const char *where, void (*call)(void)) {
    static ucontext_t home, fiber;
    static size_t untouched;
    memset(stack, PAINT, sizeof stack);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, call, 0);
    swapcontext(&home, &fiber);
    for (untouched = 0; stack[untouched] == PAINT;) untouched++;
    printf("%s%s\t%zu\n", name, where, sizeof stack - untouched);
}

static int measure_calls(lua_State *L) {
    const char *where = L ? " in Lua" : "";
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) abort();
    measure("write", where, send_byte);
    measure("usleep", where, nap);
    measure("poll", where, await_peer);
    return 0;
}

int main(void) {
    measure_calls(NULL);
    lua_State *L = luaL_newstate();
    lua_register(L, "measure", measure_calls);
    if (luaL_dostring(L, "measure()")) return 1;
    coroutine = lua_newthread(L);
    luaL_loadstring(coroutine, "local unused = 1");
    measure("lua_resume", "", resume);
}
