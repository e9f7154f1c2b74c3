/* One coroutine is resumed by several threads in turn. A thread that has
 * handed it on must not sample it or set hooks on it while another runs it. */
#include "common.h"

#define WORKERS 3

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static lua_State *co;
static int turn;
static long long total;

static void *work(void *index) {
    pthread_mutex_lock(&mutex);
    for (int round = 0; round < 100; round++) {
        while (turn % WORKERS != (intptr_t)index) pthread_cond_wait(&turn_changed, &mutex);
        CHECK(counted_resume(co, 0) == LUA_YIELD && lua_gettop(co) == 1);
        total += lua_tointeger(co, -1);
        lua_pop(co, 1);
        turn++;
        pthread_cond_broadcast(&turn_changed);
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

int main(void) {
    pthread_t workers[WORKERS];
    lua_State *L = new_lua();
    /* Deep calls followed by a collection keep reallocating the Lua stack. */
    co = new_coroutine(
        L, "local function dive(n) return n == 0 and 0 or 1 + dive(n - 1) end\n"
           "while true do local n = dive(3000) collectgarbage() coroutine.yield(n) end");
    for (intptr_t i = 0; i < WORKERS; i++)
        CHECK(pthread_create(&workers[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    printf("turns %d, total %lld\n", turn, total);
    lua_close(L);
    return 0;
}
