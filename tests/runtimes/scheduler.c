/* scheduler.c: a host in the manner of an actor framework. It has many states, which threads take
 * in turns, so each coroutine moves at every resume. A coroutine that ends is used again. */
#include <pthread.h>

#include "any_lua.h"

#define THREADS 4
#define STATES 36
#define ROUNDS 60

static const char source[] = "local function first() coroutine.yield() coroutine.yield() end\n"
                             "local function second() coroutine.yield() end\n"
                             "bodies = {first, second}";

static struct actor {
    lua_State *main, *coroutine;
    int jobs;
} actors[STATES];

static pthread_barrier_t round_over;

static void step(struct actor *actor) {
    lua_State *co = actor->coroutine;
    if (lua_status(co) != LUA_YIELD) {
        lua_getglobal(co, "bodies");
        lua_rawgeti(co, -1, actor->jobs++ % 2 + 1);
        lua_remove(co, -2);
    }
    CHECK(resume(co, 0) <= LUA_YIELD);
}

static void *work(void *first_actor) {
    int own = (int)((struct actor *)first_actor - actors);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = (own + round) % THREADS; i < STATES; i += THREADS) step(&actors[i]);
        pthread_barrier_wait(&round_over);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (struct actor *actor = actors; actor < actors + STATES; actor++) {
        actor->main = new_lua();
        CHECK(luaL_dostring(actor->main, source) == 0);
        actor->coroutine = lua_newthread(actor->main);
    }
    pthread_barrier_init(&round_over, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, &actors[i]));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < STATES; i++) lua_close(actors[i].main);
    return 0;
}
