/* own_allocator.c: a host with an allocator of its own, which counts and has a limit.
 *
 *   own_allocator limit|wrap|threads SCRIPT
 *
 * `limit` gives it to lua_newstate, and `wrap` puts it in front of Lua's. With `threads`, several
 * make their states at once. Each prints what its allocator has seen.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "any_lua.h"

#define LIMIT (32 << 20)
#define THREADS 4
#define TAG (UINT64_C(0xab) << 56) /* the allocator's data need not be an address */

struct account {
    lua_Alloc inner;
    void *inner_data;
    size_t in_use, grown, refusals;
};

static const char *script;
static pthread_barrier_t start;

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
    struct account *account = (struct account *)((uintptr_t)data ^ TAG);
    size_t had = block ? old_size : 0;
    if (size > had && size - had > LIMIT - account->in_use) {
        account->refusals++;
        return NULL;
    }
    account->in_use += size - had;
    account->grown += size > had ? size - had : 0;
    if (account->inner) return account->inner(account->inner_data, block, old_size, size);
    if (size) return realloc(block, size);
    free(block);
    return NULL;
}

static void run(lua_State *state) {
    luaL_openlibs(state);
    if (luaL_dofile(state, script)) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
        exit(1);
    }
}

static void *run_default(void *bytes) {
    pthread_barrier_wait(&start);
    lua_State *state = luaL_newstate();
    run(state);
    lua_getglobal(state, "allocated");
    *(size_t *)bytes = (size_t)lua_tonumber(state, -1);
    lua_close(state);
    return NULL;
}

static void run_threads(void) {
    pthread_t threads[THREADS];
    size_t bytes[THREADS], sum = 0;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run_default, &bytes[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        sum += bytes[i];
    }
    printf("{\"grown\": %zu}\n", sum);
}

int main(int argc, char **argv) {
    struct account account = {0};
    void *data = (void *)((uintptr_t)&account ^ TAG), *given;
    if (argc < 3) return 2;
    script = argv[2];
    if (strcmp(argv[1], "threads") == 0) {
        run_threads();
        return 0;
    }
    int wraps = strcmp(argv[1], "wrap") == 0;
    lua_State *state = wraps ? luaL_newstate() : new_state(allocate, data);
    if (wraps) {
        account.inner = lua_getallocf(state, &account.inner_data);
        account.in_use = (size_t)lua_gc(state, LUA_GCCOUNT, 0) * 1024 + 1024;
        lua_setallocf(state, allocate, data);
    }
    run(state);
    int is_own = lua_getallocf(state, &given) == allocate && given == data;
    if (!wraps) lua_close(state);
    printf("{\"grown\": %zu, \"refusals\": %zu, \"left\": %zu, \"is_own\": %d}\n", account.grown,
           account.refusals, account.in_use, is_own);
    return 0;
}
