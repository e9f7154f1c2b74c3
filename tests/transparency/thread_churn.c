/* Thousands of short threads must not exhaust per-thread buffers or timers,
 * and wrapped calls must still work in a thread's last key destructor. */
#include "common.h"

static pthread_key_t key;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int farewells;

static void farewell(void *first_pass) {
    poll(NULL, 0, 0);
    pthread_mutex_lock(&mutex);
    farewells++;
    pthread_mutex_unlock(&mutex);
    /* Ask for a second pass, after every other destructor has had its turn. */
    if (first_pass == &key) pthread_setspecific(key, &farewells);
}

static void *work(void *co) {
    pthread_setspecific(key, &key);
    CHECK(counted_resume(co, 0) == LUA_YIELD);
    pthread_exit(NULL);
}

int main(void) {
    lua_State *co = new_coroutine(new_lua(), "while true do coroutine.yield() end");
    CHECK(pthread_key_create(&key, farewell) == 0);
    for (int i = 0; i < 2000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, work, co) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    printf("destructor calls: %d\n", farewells);
    return 0;
}
