/* many_states.c: a host of many states, from an allocator that leaves freed memory as it was.
 *
 * Of 2 * STATES states, each with three parked coroutines, it closes every other. Two threads then
 * deadlock, each inside a coroutine, and the first thread ends.
 */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "any_lua.h"

#define STATES 500
#define ARENA_SIZE ((size_t)8 << 30) /* nearly all of it stays untouched */

static const char script[] =
    "held = {}\n"
    "for i = 1, 3 do held[i] = coroutine.wrap(function() coroutine.yield() end) held[i]() end\n"
    "function transfer()\n"
    "  take_both()\n"
    "end\n";

static pthread_mutex_t locks[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t each_has_one;

static void *allocate(void *next, void *old, size_t old_size, size_t size) {
    if (!size) return NULL;
    char *block = __atomic_fetch_add((char **)next, (size + 15) / 16 * 16, __ATOMIC_RELAXED);
    if (old) memcpy(block, old, old_size < size ? old_size : size);
    return block;
}

static int take_both(lua_State *L) {
    int first = (int)lua_tointeger(L, lua_upvalueindex(1));
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(&locks[!first]);
    return 0;
}

static void *work(void *L) {
    lua_State *co = lua_newthread(L);
    lua_getglobal(co, "transfer");
    resume(co, 0);
    return NULL;
}

int main(void) {
    static lua_State *states[2 * STATES];
    static char *next;
    next = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(next != MAP_FAILED);
    for (int i = 0; i < 2 * STATES; i++) {
        lua_State *L = states[i] = new_state(allocate, &next);
        CHECK(L != NULL);
        luaL_openlibs(L);
        CHECK(!luaL_loadbuffer(L, script, sizeof script - 1, "=bank") && !lua_pcall(L, 0, 0, 0));
    }
    for (int i = 0; i < 2 * STATES; i += 2) lua_close(states[i]);
    pthread_barrier_init(&each_has_one, NULL, 3);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        lua_State *L = states[2 * i + 1];
        lua_pushinteger(L, i);
        lua_pushcclosure(L, take_both, 1);
        lua_setglobal(L, "take_both");
        CHECK(pthread_create(&thread, NULL, work, L) == 0);
    }
    pthread_barrier_wait(&each_has_one);
    puts("ready");
    fflush(stdout);
    pthread_exit(NULL);
}
