/* Wrapped read, poll and cond_wait must remain cancellation points, and a
 * cancelled wrapper must not leave a profiler lock held. */
#include "common.h"

static int fds[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

static void unlock(void *held) {
    pthread_mutex_unlock(held);
}

static int block(lua_State *L) {
    static const char *const names[] = {"read", "poll", "cond_wait", NULL};
    char byte;
    switch (luaL_checkoption(L, 1, NULL, names)) {
    case 0: return read(fds[0], &byte, 1) < 0 ? luaL_error(L, "read failed") : 0;
    case 1: poll(NULL, 0, -1); return 0;
    default:
        for (;;) pthread_cond_wait(&cond, &mutex);
    }
}

static void *resume_blocker(void *co) {
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, &mutex);
    counted_resume(co, 1);
    pthread_cleanup_pop(1);
    return NULL;
}

int main(void) {
    const char *waits[] = {"read", "poll", "cond_wait"};
    CHECK(pipe(fds) == 0);
    for (size_t i = 0; i < COUNT(waits); i++) {
        /* The state is abandoned: a cancelled coroutine cannot be closed safely. */
        lua_State *co = lua_newthread(new_lua());
        pthread_t thread;
        void *result;
        lua_pushcfunction(co, block);
        lua_pushstring(co, waits[i]);
        CHECK(pthread_create(&thread, NULL, resume_blocker, co) == 0);
        usleep(20000);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(pthread_mutex_trylock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
        printf("%s: cancelled %s\n", waits[i], yes_no(result == PTHREAD_CANCELED));
        busy_lua(10);
        poll(NULL, 0, 0);
    }
    return 0;
}
