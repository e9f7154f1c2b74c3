/* busy.c: threads that allocate, load libraries, take signals and run Lua until the input ends,
 * and check every result. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

static bool may_be_interrupted;
static atomic_bool done;
static atomic_long signals_taken;

static const char script[] = "local sum = 0\n"
                             "local next_length = coroutine.wrap(function()\n"
                             "  for i = 1, 200 do coroutine.yield(#('x'):rep(i * 7)) end\n"
                             "end)\n"
                             "for _ = 1, 200 do sum = sum + select(2, pcall(next_length)) end\n"
                             "return sum\n";

static void run_lua(void) {
    static _Thread_local lua_State *L;
    if (!L) L = new_lua();
    CHECK(luaL_dostring(L, script) == 0 && lua_tointeger(L, -1) == 7 * 200 * 201 / 2);
    lua_settop(L, 0);
    lua_gc(L, LUA_GCCOLLECT, 0);
}

static void allocate(void) {
    unsigned char *blocks[64];
    for (size_t i = 0; i < 64; i++) memset(blocks[i] = malloc(1 + i * 997), (int)i, 1 + i * 997);
    for (size_t i = 0; i < 64; i++) {
        CHECK(blocks[i][i * 997] == i);
        free(blocks[i]);
    }
}

/* Wide registers and errno hold their values for long, with no call in between. */
typedef long wide __attribute__((vector_size(64)));
#if defined __x86_64__ && defined __GLIBC__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static long
add_wide(long rounds) {
    wide sum = {0}, step = {1, 2, 3, 4, 5, 6, 7, 8};
    for (long i = 0; i < rounds; i++) sum = (sum + step) ^ (sum >> 62);
    return sum[0] + sum[1] + sum[2] + sum[3] + sum[4] + sum[5] + sum[6] + sum[7];
}

static void compute(void) {
    static volatile long rounds = 100000;
    errno = ETXTBSY;
    CHECK(add_wide(rounds) == 36 * rounds && *(volatile int *)&errno == ETXTBSY);
}

static void *nothing(void *argument) {
    return argument;
}

static void on_signal(int number) {
    (void)number;
    signals_taken++;
}

static void churn(void) {
    pthread_t thread;
    long taken = signals_taken;
    void *library = dlopen("libz.so.1", RTLD_NOW);
    CHECK(library && dlsym(library, "crc32") && dlclose(library) == 0);
    CHECK(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0 && signals_taken == taken + 1);
    CHECK(usleep(2000) == 0 || (may_be_interrupted && errno == EINTR));
}

static void *repeat(void *work) {
    while (!done) ((void (*)(void))work)();
    return NULL;
}

static void *await_input(void *unused) {
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
    done = 1;
    return unused;
}

int main(int count, char **words) {
    may_be_interrupted = count > 1 && strcmp(words[1], "interruptible") == 0;
    void (*const works[])(void) = {run_lua, run_lua, allocate, churn};
    pthread_t threads[5];
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, 64 << 20); /* or its size would swing by megabytes */
#endif
    signal(SIGUSR1, on_signal);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, repeat, (void *)works[i]) == 0);
    CHECK(pthread_create(&threads[4], NULL, await_input, NULL) == 0);
    run_lua();
    puts("ok");
    fflush(stdout);
    repeat((void *)compute);
    for (int i = 0; i < 5; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    puts("all results were right");
    return 0;
}
