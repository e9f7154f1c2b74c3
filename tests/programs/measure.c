/* measure.c: a Lua module that computes and waits, and times both by the kernel's own clocks. */
#define _GNU_SOURCE
#include <lauxlib.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MAX_WORKERS 8

enum figure { CPU, IO, FUTEX, SLEEP, FIGURES };

static const char *const states[] = {"on-cpu", "off-cpu-io", "off-cpu-futex", "off-cpu-waiting", 0};

/* A thread that answers each request after a delay, through a pipe or a semaphore. */
struct partner {
    int requests[2], answers[2];
    sem_t answered;
};

struct request {
    enum figure figure;
    int64_t delay;
};

struct worker {
    pthread_t thread;
    const char *name;
    int64_t step, goal, spent[FIGURES];
};

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void rest(int64_t ns) {
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

static void *answer(void *data) {
    struct partner *partner = data;
    for (struct request request; read(partner->requests[0], &request, sizeof request) > 0;) {
        rest(request.delay);
        if (request.figure == FUTEX)
            sem_post(&partner->answered);
        else if (write(partner->answers[1], "", 1) != 1)
            abort();
    }
    return NULL;
}

static void ask_partner(struct partner **own, struct request request) {
    if (!*own) {
        pthread_t thread;
        struct partner *partner = *own = malloc(sizeof *partner);
        if (pipe(partner->requests) || pipe(partner->answers) ||
            sem_init(&partner->answered, 0, 0) || pthread_create(&thread, NULL, answer, partner))
            abort();
        pthread_setname_np(thread, "partner");
    }
    if (write((*own)->requests[1], &request, sizeof request) < 0) abort();
}

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Returns the time off CPU, or 0 for a call that was only preempted. Reading the CPU clock invites
 * a preemption, so it is done outside the wall time. */
static int64_t wait_for(enum figure figure, int64_t ns) {
    static _Thread_local struct partner *partner;
    char byte;
    if (figure != SLEEP) ask_partner(&partner, (struct request){figure, ns});
    long before = sleeps();
    int64_t cpu = now(CLOCK_THREAD_CPUTIME_ID), wall = now(CLOCK_MONOTONIC);
    if (figure == SLEEP) rest(ns);
    if (figure == FUTEX) sem_wait(&partner->answered);
    if (figure == IO && read(partner->answers[0], &byte, 1) != 1) abort();
    wall = now(CLOCK_MONOTONIC) - wall;
    cpu = now(CLOCK_THREAD_CPUTIME_ID) - cpu;
    return sleeps() > before ? wall - cpu : 0;
}

/* Spins by the wall clock. Reading the CPU clock would keep the figures in /proc fresher than they
 * are for a real program. */
static int64_t compute(int64_t ns) {
    int64_t begin = now(CLOCK_THREAD_CPUTIME_ID), end = now(CLOCK_MONOTONIC) + ns;
    while (now(CLOCK_MONOTONIC) < end) {
    }
    return now(CLOCK_THREAD_CPUTIME_ID) - begin;
}

static int64_t spend(enum figure figure, int64_t ns) {
    return figure == CPU ? compute(ns) : wait_for(figure, ns);
}

static void *work(void *data) {
    struct worker *worker = data;
    pthread_setname_np(pthread_self(), worker->name);
    for (int busy = 1; busy--;)
        for (int figure = 0; figure < FIGURES; figure++)
            if (worker->spent[figure] < worker->goal) {
                worker->spent[figure] += spend(figure, worker->step);
                busy = 1;
            }
    worker->spent[CPU] = now(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

/* threads(goal, name, step, ...): a thread for each name goes through the states, `step` at a time,
 * until it has spent `goal` in each. Returns {name = {state = nanoseconds}}. */
static int threads(lua_State *L) {
    struct worker workers[MAX_WORKERS];
    int count = lua_gettop(L) / 2;
    luaL_argcheck(L, count <= MAX_WORKERS, 1, "too many threads");
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.name = lua_tostring(L, 2 * i + 2),
                                     .step = lua_tointeger(L, 2 * i + 3),
                                     .goal = lua_tointeger(L, 1)};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) abort();
    }
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        lua_newtable(L);
        for (int figure = 0; figure < FIGURES; figure++) {
            lua_pushinteger(L, workers[i].spent[figure]);
            lua_setfield(L, -2, states[figure]);
        }
        lua_setfield(L, -2, workers[i].name);
    }
    return 1;
}

/* spend(state, nanoseconds): returns the time that it really took. */
static int spend_in(lua_State *L) {
    lua_pushinteger(L, spend(luaL_checkoption(L, 1, NULL, states), luaL_checkinteger(L, 2)));
    return 1;
}

static int cpu_time(lua_State *L) {
    lua_pushinteger(L, now(CLOCK_THREAD_CPUTIME_ID));
    return 1;
}

int luaopen_measure(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"threads", threads}, {"spend", spend_in}, {"cpu_time", cpu_time}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
