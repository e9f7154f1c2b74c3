/* multitude.c: many threads or worker processes at once, or threads that come and go. Each has a
 * Lua state, and resumes a coroutine 10 times. For the last it prints its resident kilobytes after
 * a tenth of them and after all.
 *
 *   multitude threads|workers|churn COUNT
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>

static const char script[] = "local function task() for _ = 1, 9 do coroutine.yield() end end\n"
                             "local resume = coroutine.wrap(task) for _ = 1, 10 do resume() end";

static void *work(void *barrier) {
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "coroutine", luaopen_coroutine, 1);
    if (luaL_dostring(L, script)) exit(1);
    if (barrier) pthread_barrier_wait(barrier);
    lua_close(L);
    return NULL;
}

static void print_memory(void) {
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "RssAnon:", 8) == 0) printf("%ld\n", strtol(line + 8, NULL, 10));
    if (status) fclose(status);
}

static pthread_barrier_t *barrier_for(unsigned count) {
    pthread_barrierattr_t attributes;
    pthread_barrier_t *barrier =
        mmap(NULL, sizeof *barrier, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &attributes, count);
    return barrier;
}

int main(int argc, char **argv) {
    static pthread_t threads[10000];
    pthread_attr_t small;
    int count = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (count < 1) return 2;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_t *barrier = barrier_for((unsigned)count);
    for (int i = 0; i < count; i++) {
        if (argv[1][0] == 'w' && fork() == 0) exit(work(barrier) != NULL);
        if (argv[1][0] == 't' && pthread_create(&threads[i], &small, work, barrier)) return 1;
        if (argv[1][0] != 'c') continue;
        if (pthread_create(threads, NULL, work, NULL) || pthread_join(*threads, NULL)) return 1;
        if (i == count / 10 || i == count - 1) print_memory();
    }
    for (int i = 0; argv[1][0] == 't' && i < count; i++) pthread_join(threads[i], NULL);
    while (wait(NULL) > 0) continue;
    return 0;
}
