/* early_thread.c: a library that starts a busy thread as it is loaded, as OpenBLAS does. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool has_started;

static void *spin(void *unused) {
    has_started = 1;
    for (int i = 0;; i++) poll(NULL, 0, i > 10000);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, spin, NULL)) abort();
    while (!has_started) continue;
}
