/* job_threads.c: two threads that wait on a condition, and call a script's `job` for each one. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <unistd.h>

#define JOBS 40

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static int posted, done, taken, ready;

static int take(void) {
    pthread_mutex_lock(&lock);
    done = taken;
    ready++;
    pthread_cond_broadcast(&change);
    while (taken == posted && taken < JOBS) pthread_cond_wait(&change, &lock);
    int job = taken < JOBS ? ++taken : 0;
    ready--;
    pthread_mutex_unlock(&lock);
    return job;
}

static void *work(void *script) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_dofile(L, script)) _exit(1);
    for (int job; (job = take());) {
        lua_getglobal(L, "job");
        lua_pushinteger(L, job);
        lua_call(L, 1, 0);
    }
    lua_close(L);
    return NULL;
}

/* Each job is posted when both threads are idle. */
int main(int count, char **arguments) {
    pthread_t threads[2];
    if (count != 2) return 2;
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, arguments[1]);
    for (int job = 0; job < JOBS; job++) {
        pthread_mutex_lock(&lock);
        while (ready < 2 || done < posted) pthread_cond_wait(&change, &lock);
        pthread_mutex_unlock(&lock);
        usleep(1000);
        pthread_mutex_lock(&lock);
        posted++;
        pthread_cond_broadcast(&change);
        pthread_mutex_unlock(&lock);
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return 0;
}
