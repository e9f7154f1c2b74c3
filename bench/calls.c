/* calls.c: one kind of call, COUNT times. Prints the CPU seconds, for each line of input. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/wire/stamp.h"

static int zeros, there[2], back[2];

static void *echo(void *unused) {
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) continue;
    return unused;
}

static bool repeat(const char *kind, long count) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char byte = 0;
    if (strcmp(kind, "clock") == 0)
        for (; count; count--) __asm__ volatile("" : : "r"(lp_stamp(LP_CLOCK_COUNTER)));
    if (strcmp(kind, "mutex") == 0)
        while (count && !pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex)) count--;
    if (strcmp(kind, "read") == 0)
        while (count && read(zeros, &byte, 1) == 1) count--;
    if (strcmp(kind, "block") == 0)
        while (count && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1) count--;
    return count == 0;
}

/* On two CPUs, the time to wake the other would hide our cost. */
static void stay_on_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* So many threads wait for ever, and the first for the end of its input. */
static int idle(long threads) {
    pthread_t thread;
    while (threads--)
        if (pthread_create(&thread, NULL, echo, NULL)) return 2;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
    return 0;
}

int main(int count, char **arguments) {
    pthread_t thread;
    if (count > 1 && strcmp(arguments[1], "block") == 0) stay_on_one_cpu();
    zeros = open("/dev/zero", O_RDONLY);
    if (count < 3 || pipe(there) || pipe(back)) return 2;
    if (strcmp(arguments[1], "idle") == 0) return idle(strtol(arguments[2], NULL, 10));
    if (pthread_create(&thread, NULL, echo, NULL)) return 2;
    while (getchar() != EOF) {
        uint64_t start = lp_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (!repeat(arguments[1], strtol(arguments[2], NULL, 10))) return 1;
        printf("%f\n", (double)(lp_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / LP_SECOND);
        fflush(stdout);
    }
    return 0;
}
