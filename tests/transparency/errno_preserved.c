/* errno must pass untouched through wrappers and sampling handlers, including
 * on a thread's first wrapped call, when the profiler sets itself up. */
#include "common.h"

#define MARK EDOM

static void *probe(void *label) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char byte;

    errno = MARK;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    int after_lock = errno == MARK;

    errno = MARK;
    int after_poll = poll(NULL, 0, 2) == 0 && errno == MARK;
    int after_failure = read(-1, &byte, 1) == -1 && errno == EBADF;

    lua_State *L = new_lua();
    lua_State *co = new_coroutine(L, "for _ = 1, 1e7 do end coroutine.yield()");
    errno = MARK;
    int after_resume = counted_resume(co, 0) == LUA_YIELD && errno == MARK;
    lua_close(L);

    printf("%s: lock %s, poll %s, failed read %s, resume %s\n", (char *)label, yes_no(after_lock),
           yes_no(after_poll), yes_no(after_failure), yes_no(after_resume));
    return NULL;
}

int main(void) {
    pthread_t thread;
    printf("errno on entry: %d\n", errno);
    probe("main thread");
    CHECK(pthread_create(&thread, NULL, probe, "new thread") == 0);
    return pthread_join(thread, NULL);
}
