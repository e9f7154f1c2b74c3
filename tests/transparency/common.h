/* Helpers shared by the C cases. Include this before any other header. */
#ifndef CASES_COMMON_H
#define CASES_COMMON_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../runtimes/any_lua.h"

#define EXIT_SKIP 77 /* this machine or this Lua does not allow what the case needs */
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The resumes made from C, by all processes of the case, in the file that the test names. */
static atomic_long *resumes;

__attribute__((constructor(101))) static void map_counter(void) {
    const char *path = getenv("RESUMES_FILE");
    if (!path) return;
    int fd = open(path, O_RDWR);
    resumes = mmap(NULL, sizeof *resumes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(resumes != MAP_FAILED && close(fd) == 0);
}

static inline int counted_resume(lua_State *co, int arguments) {
    if (resumes) ++*resumes;
    return resume(co, arguments);
}

static inline const char *yes_no(int condition) {
    return condition ? "yes" : "no";
}

static inline struct timespec ms_from_now(clockid_t clock, long ms) {
    struct timespec t;
    CHECK(clock_gettime(clock, &t) == 0);
    t.tv_nsec += ms * 1000000;
    t.tv_sec += t.tv_nsec / 1000000000;
    t.tv_nsec %= 1000000000;
    return t;
}

static inline int has_passed(clockid_t clock, struct timespec deadline) {
    struct timespec now = ms_from_now(clock, 0);
    return now.tv_sec > deadline.tv_sec ||
           (now.tv_sec == deadline.tv_sec && now.tv_nsec >= deadline.tv_nsec);
}

/* Installs a handler without SA_RESTART. */
static inline void on_signal(int signo, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    CHECK(sigaction(signo, &action, NULL) == 0);
}

/* Arms an interval timer; zero disarms it. */
static inline void tick_every(int timer, long microseconds) {
    struct itimerval value = {{0, microseconds}, {0, microseconds}};
    CHECK(setitimer(timer, &value, NULL) == 0);
}

/* Returns the child's exit code, or minus the signal that ended it. */
static inline int reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static inline void run_lua(lua_State *L, const char *source) {
    if (luaL_dostring(L, source)) {
        fprintf(stderr, "lua: %s\n", lua_tostring(L, -1));
        exit(99);
    }
}

/* Returns a coroutine, anchored on L's stack, that is ready to run source. */
static inline lua_State *new_coroutine(lua_State *L, const char *source) {
    lua_State *co = lua_newthread(L);
    CHECK(luaL_loadstring(co, source) == 0);
    return co;
}

/* Switches coroutines for ms of this thread's CPU time, so that samples land. */
static inline void busy_lua(long ms) {
    lua_State *L = new_lua();
    lua_State *co = new_coroutine(
        L, "local n = 1\n"
           "while true do for i = 1, 10000 do n = n % 7 + i end coroutine.yield() end");
    struct timespec deadline = ms_from_now(CLOCK_THREAD_CPUTIME_ID, ms);
    do {
        CHECK(counted_resume(co, 0) == LUA_YIELD);
    } while (!has_passed(CLOCK_THREAD_CPUTIME_ID, deadline));
    lua_close(L);
}

#endif
