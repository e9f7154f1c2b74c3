/* lock_holder.c: the thread "keeper" holds a mutex, and then a lock for writing, while the main
 * thread waits for each. It keeps them for argv[1] microseconds once that sleeps. Prints its id. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int step;
static unsigned hold;

static void await_sleep_at(int wanted) {
    for (char text[512] = ""; step != wanted || !strstr(text, ") S ");) {
        while (step != wanted) continue;
        FILE *file = fopen("/proc/self/stat", "r");
        if (!file || !fgets(text, sizeof text, file)) exit(1);
        fclose(file);
    }
    usleep(hold);
}

static void *keep(void *unused) {
    pthread_setname_np(pthread_self(), "keeper");
    printf("%ld\n", syscall(SYS_gettid));
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    step = 1;
    await_sleep_at(2);
    pthread_mutex_unlock(&mutex);
    await_sleep_at(3);
    pthread_rwlock_unlock(&rwlock);
    while (step != 4) usleep(100); /* a holder that has ended may be known only by its id */
    return unused;
}

int main(int argc, char **argv) {
    pthread_t keeper;
    if (argc < 2) return 2;
    hold = (unsigned)atoi(argv[1]);
    pthread_create(&keeper, NULL, keep, NULL);
    while (!step) continue;
    step = 2;
    pthread_mutex_lock(&mutex);
    step = 3;
    pthread_rwlock_rdlock(&rwlock);
    step = 4;
    return pthread_join(keeper, NULL);
}
