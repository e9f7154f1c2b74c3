/* resume_chain.c: from inside three coroutines, follows them with src/lua/thread.h. */
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "any_lua.h"
#include "src/lua/fit.h"
#include "src/lua/thread.h"

/* The first is resumed as an argument, the others as upvalues. The
 * third is passed the first, which must not be taken for one that it resumed. */
static const char script[] = "local parked = coroutine.create(function() coroutine.yield() end)\n"
                             "coroutine.resume(parked)\n"
                             "assert(coroutine.resume(coroutine.create(function()\n"
                             "  local first = coroutine.running()\n"
                             "  coroutine.wrap(function()\n"
                             "    local second = coroutine.running()\n"
                             "    coroutine.wrap(function() follow(first, second, parked) end)()\n"
                             "  end)()\n"
                             "end)))\n";

static lua_State *main_thread;

static bool read_self(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct iovec here = {out, size}, there = {(void *)address, size};
    (void)memory;
    return syscall(SYS_process_vm_readv, getpid(), &here, 1, &there, 1, 0) == (long)size;
}

static int follow(lua_State *L) {
#ifdef LUA_JITLIBNAME
    struct lp_lua_layout layout = lp_lua_stock_layout(LP_LUA_JIT, 0);
#else
    struct lp_lua_layout layout = lp_lua_stock_layout(LP_LUA_51 + LUA_VERSION_NUM - 501, 9);
#endif
    struct lp_memory memory = {read_self};
    lua_State *chain[] = {main_thread, lua_tothread(L, 1), lua_tothread(L, 2), L, NULL};
    CHECK(lp_lua_fit(&layout, &memory, (uintptr_t)main_thread, false));
    for (int i = 0; chain[i]; i++) {
        CHECK(lp_lua_is_active(&layout, &memory, (uintptr_t)chain[i]));
        CHECK(lp_lua_resumed_by(&layout, &memory, (uintptr_t)chain[i]) == (uintptr_t)chain[i + 1]);
    }
    CHECK(!lp_lua_is_active(&layout, &memory, (uintptr_t)lua_tothread(L, 3)));
    CHECK(!lp_lua_is_active(&layout, &memory, (uintptr_t)lua_newthread(L)));
    puts("followed");
    return 0;
}

int main(void) {
    main_thread = new_lua();
    lua_register(main_thread, "follow", follow);
    CHECK(!luaL_dostring(main_thread, script));
    lua_close(main_thread);
}
