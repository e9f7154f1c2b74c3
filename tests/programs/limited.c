/* limited.c: sets a limit on its own memory while other threads run Lua, and then needs nearly all
 * of it. It prints how many resumes it made.
 *
 *   limited setrlimit|syscall|mlockall [wait]
 *
 * With "wait" it says "ok" and reads a line, both before the limit and after it. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <lauxlib.h>
#include <lualib.h>

#define MB (1L << 20)
#define THREADS 3
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static atomic_long resumes;
static atomic_bool is_over;

static void *work(void *unused) {
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "coroutine", luaopen_coroutine, 1);
    CHECK(!luaL_dostring(L, "local step = coroutine.wrap(function()\n"
                            "    while true do coroutine.yield() end end)\n"
                            "return function() for _ = 1, 10 do step() end end"));
    for (; !is_over; resumes += 10) {
        lua_pushvalue(L, -1);
        lua_call(L, 0, 0);
        usleep(200);
    }
    return unused;
}

/* Long enough for each thread to fill a chunk. */
static void let_them_work(void) {
    for (long goal = resumes + 4000; resumes < goal;) usleep(1000);
}

static long status_of(const char *name) {
    char line[128];
    long kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0) kilobytes = atol(line + strlen(name));
    fclose(status);
    return kilobytes << 10;
}

static void pause_if(bool waits) {
    char line[16];
    if (waits) CHECK(puts("ok") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin));
}

static void limit(const char *how) {
    struct rlimit space = {128 * MB, 128 * MB}, locked = {8 * MB, 8 * MB};
    if (strcmp(how, "setrlimit") == 0) CHECK(setrlimit(RLIMIT_AS, &space) == 0);
    if (strcmp(how, "syscall") == 0) CHECK(syscall(SYS_prlimit64, 0, RLIMIT_AS, &space, 0) == 0);
    if (strncmp(how, "mlockall", 8) != 0) {
        void *volatile memory = malloc(100 * MB);
        CHECK(memory);
        free(memory);
        return;
    }
    CHECK(setrlimit(RLIMIT_MEMLOCK, &locked) == 0 && mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    void *volatile memory = malloc(2 * MB);
    CHECK(memory && status_of("VmLck:") < 8 * MB && status_of("VmHWM:") < 24 * MB);
    free(memory);
}

int main(int count, char **words) {
    pthread_t threads[THREADS];
    pthread_attr_t small;
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    lua_close(luaL_newstate());
    pause_if(count > 2);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &small, work, NULL) == 0);
    let_them_work();
    limit(words[1]);
    let_them_work();
    is_over = true;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("ok %ld\n", resumes);
    pause_if(count > 2);
    return 0;
}
