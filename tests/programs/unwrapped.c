/* unwrapped.c: threads that sleep until standard input ends, by ways that no wrapper sees. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "asleep.h"

static long (*raw)(long, ...) = syscall;
static _Atomic pid_t started;
static atomic_int ended;

static void *sleep_in(void *name) {
    char byte;
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    pthread_setname_np(pthread_self(), name);
    started = gettid();
    if (strcmp(name, "read") == 0) raw(SYS_read, STDIN_FILENO, &byte, 1L);
    if (strcmp(name, "ppoll") == 0) raw(SYS_ppoll, &input, 1L, NULL, NULL, 0L);
    if (strcmp(name, "futex") == 0) raw(SYS_futex, &ended, FUTEX_WAIT, 0L, NULL);
    return NULL;
}

int main(void) {
    char *names[] = {"read", "ppoll", "futex"};
    pthread_t threads[3];
#ifndef STATIC
    raw = dlsym(dlopen("libc.so.6", RTLD_NOW), "syscall");
#endif
    for (int i = 0; i < 3; i++) {
        started = 0;
        pthread_create(&threads[i], NULL, sleep_in, names[i]);
        while (!started) usleep(100);
        await_sleep(started);
    }
    puts("asleep");
    fflush(stdout);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    ended = 1;
    raw(SYS_futex, &ended, FUTEX_WAKE, 1L);
    pthread_join(threads[2], NULL);
}
