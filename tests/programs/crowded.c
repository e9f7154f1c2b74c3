/* crowded.c: many threads sleep at once, each time from a Lua stack that is new. Prints the most
 * bytes that a sleep took of a fiber's stack. Link it with -z now. */
#include <lauxlib.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define THREADS 100
#define PAINT 0xa5

static pthread_barrier_t everyone;
static _Thread_local size_t most;

static void nap(void) {
    usleep(100);
}

static int measure(lua_State *L) {
    _Alignas(64) unsigned char stack[1 << 14];
    ucontext_t home, fiber;
    (void)L;
    memset(stack, PAINT, sizeof stack);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, nap, 0);
    swapcontext(&home, &fiber);
    size_t used = sizeof stack;
    while (stack[sizeof stack - used] == PAINT) used--;
    if (used > most) most = used;
    return 0;
}

static void *work(void *unused) {
    lua_State *L = luaL_newstate();
    (void)unused;
    lua_register(L, "measure", measure);
    luaL_loadstring(L, "local function dive(depth)"
                       "  if depth > 86 then measure() end"
                       "  if depth < 90 then dive(depth + 1) end "
                       "end dive(1)");
    pthread_barrier_wait(&everyone);
    lua_call(L, 0, 0);
    return (void *)most;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL)) return 1;
    for (int i = 0; i < THREADS; i++) {
        void *used;
        pthread_join(threads[i], &used);
        if ((size_t)used > most) most = (size_t)used;
    }
    printf("%zu\n", most);
}
