/* A scheduler preempts coroutines by yielding from a C count hook. There
 * lua_yieldk returns to its caller, and the slice count must stay exact. */
#include "common.h"

static int returned;

static void preempt(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_yield(L, 0);
    returned++;
}

int main(void) {
    lua_State *L = new_lua();
    lua_State *co = new_coroutine(L, "local n = 0 for i = 1, 5000000 do n = n + i end return n");
    int slices = 0, status;
    run_lua(L, "if jit then jit.off() end"); /* compiled code calls no hooks */
    lua_sethook(co, preempt, LUA_MASKCOUNT, 10000);
    while ((status = counted_resume(co, 0)) == LUA_YIELD) slices++;
    printf("status %d, sum %lld, slices %d, returns into hook %d\n", status,
           (long long)lua_tonumber(co, -1), slices, returned);
    printf("hook intact: %s\n",
           yes_no(lua_gethook(co) == preempt && lua_gethookcount(co) == 10000));
    return 0;
}
