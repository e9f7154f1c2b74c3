/* short_threads.c: threads that compute from their first moment, one after the other. Prints the
 * nanoseconds of CPU that they measured in all. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

static long total;

static void *compute(void *unused) {
    struct timespec time;
    do {
        for (volatile int i = 0; i < 10000; i++) continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    } while (time.tv_nsec < 10000000);
    total += time.tv_nsec;
    return unused;
}

int main(void) {
    for (int i = 0; i < 40; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, compute, NULL) || pthread_join(thread, NULL)) return 1;
    }
    printf("%ld\n", total);
    return 0;
}
