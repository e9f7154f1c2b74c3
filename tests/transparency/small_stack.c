/* A thread with a PTHREAD_STACK_MIN stack must still start and run: large
 * thread-local data, wrapper frames and signal frames all come out of it. */
#include "common.h"
#include <limits.h>

#define LEAST_STACK (PTHREAD_STACK_MIN > 16384 ? PTHREAD_STACK_MIN : 16384) /* musl's is 2 KB */

static void *work(void *co) {
    volatile char in_use[3072];
    for (size_t i = 0; i < sizeof in_use; i++) in_use[i] = 1;
    poll(NULL, 0, 2);
    return counted_resume(co, 0) == LUA_YIELD ? co : NULL;
}

int main(void) {
    lua_State *co = new_coroutine(new_lua(), "for _ = 1, 2e7 do end coroutine.yield()");
    pthread_attr_t attr;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attr);
    CHECK(pthread_attr_setstacksize(&attr, LEAST_STACK) == 0);
    CHECK(pthread_create(&thread, &attr, work, co) == 0);
    CHECK(pthread_join(thread, &result) == 0);
    printf("yielded: %s\n", yes_no(result == co));
    return 0;
}
