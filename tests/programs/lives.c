/* lives.c: threads that are born, named and ended in the ways that argv[1] picks. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "asleep.h"

static char **command;
static _Atomic pid_t sleeper;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static pthread_t start(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, argument)) abort();
    return thread;
}

static void *nap(void *name) {
    pthread_setname_np(pthread_self(), name);
    usleep(60000);
    return NULL;
}

static void *nothing(void *unused) {
    return unused;
}

static void *sleep_for_ever(void *name) {
    pthread_setname_np(pthread_self(), name);
    sleeper = gettid();
    for (;;) pause();
    return NULL;
}

static void *call_exec(void *unused) {
    usleep(60000);
    execvp(command[0], command);
    return unused;
}

/* Prints each thread's name, and the times before its birth and after its death. */
static void one_by_one(void) {
    char *names[] = {"first", "a) b (\"c\" <&>", "fifteen-letters"};
    for (int i = 0; i < 3; i++) {
        usleep(60000);
        long long before = now();
        pthread_join(start(nap, names[i]), NULL);
        printf("%s\t%lld\t%lld\n", names[i], before, now());
    }
    usleep(60000);
}

static pthread_t start_sleeper(char *name) {
    sleeper = 0;
    pthread_t thread = start(sleep_for_ever, name);
    while (!sleeper) usleep(100);
    await_sleep(sleeper);
    return thread;
}

static void cut_short(void) {
    pthread_t cancelled = start_sleeper("cancelled");
    start_sleeper("abandoned");
    usleep(300000);
    pthread_cancel(cancelled);
    pthread_join(cancelled, NULL);
    usleep(300000);
}

/* As the first child in a pid namespace of its own, where it may choose the next id. */
static void share_an_id(void) {
    if (getppid() != 1) abort();
    for (int i = 0; i < 50; i++) {
        FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
        if (!last || fputs("99", last) < 0 || fclose(last)) exit(77);
        pthread_join(start(nothing, NULL), NULL);
        usleep(100);
    }
    usleep(60000);
    poll(NULL, 0, 60);
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    command = arguments + 2;
    if (!strcmp(arguments[1], "one-by-one")) one_by_one();
    if (!strcmp(arguments[1], "cut-short")) cut_short();
    if (!strcmp(arguments[1], "one-id")) share_an_id();
    if (!strcmp(arguments[1], "brief"))
        for (int i = 0; i < 500; i++) pthread_join(start(nothing, NULL), NULL);
    if (!strcmp(arguments[1], "exec")) pthread_join(start(call_exec, NULL), NULL);
    if (!strcmp(arguments[1], "main-first")) {
        start(nap, "survivor");
        pthread_exit(NULL);
    }
}
