/* The program's allocator and its user data must stay visible, and the
 * profiler must not spend any of a tight Lua memory budget. */
#include "common.h"

struct budget {
    size_t used, limit;
    long refusals;
};

static void *limited_alloc(void *data, void *block, size_t old_size, size_t size) {
    struct budget *budget = data;
    if (block == NULL) old_size = 0;
    if (size > old_size && budget->used + size - old_size > budget->limit) {
        budget->refusals++;
        return NULL;
    }
    budget->used += size - old_size;
    if (size > 0) return realloc(block, size);
    free(block);
    return NULL;
}

int main(void) {
    struct budget budget = {.limit = 256 << 10};
    void *data;
    lua_State *L = new_state(limited_alloc, &budget);
    luaL_openlibs(L);
    printf("allocator intact: %s\n",
           yes_no(lua_getallocf(L, &data) == limited_alloc && data == &budget));

    lua_State *hog = new_coroutine(L, "local list while true do list = {list} end");
    printf("hog out of memory: %s\n", yes_no(counted_resume(hog, 0) == LUA_ERRMEM));
    lua_pop(L, 1);
    lua_gc(L, LUA_GCCOLLECT, 0);

    /* This function allocates nothing, and its locals nearly fill a new Lua
     * stack, which any hook would force to grow. The first run is a warm-up. */
    lua_State *frugal =
        new_coroutine(L, "local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v\n"
                         "for _ = 1, ... do end");
    lua_pushvalue(frugal, -1);
    lua_pushinteger(frugal, 0);
    lua_call(frugal, 1, 0);
    lua_pushinteger(frugal, 20000000);
    budget.limit = 0;
    budget.refusals = 0;
    int status = counted_resume(frugal, 1);
    printf("with no budget: status %d, refusals %ld\n", status, budget.refusals);
    lua_close(L);
    printf("bytes left: %zu\n", budget.used);
    return 0;
}
