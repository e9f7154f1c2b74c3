/* brief_calls.c: many reads that are slow and never block, and then many that block briefly. Link
 * it with -rdynamic: it counts luaprof's calls of getrusage by standing in for that. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define READS 10000
#define SLEEPS 1000
#define LONG_NS 90000

static _Thread_local long asked;
static int there[2], back[2];

int getrusage(__rusage_who_t who, struct rusage *usage) {
    asked++;
    return (int)syscall(SYS_getrusage, who, usage);
}

static long sleeps(void) {
    struct rusage usage;
    syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void *echo(void *unused) {
    for (char byte; read(there[0], &byte, 1) == 1;) {
        for (long start = now(); now() - start < 10000;) continue;
        if (write(back[1], &byte, 1) != 1) break;
    }
    return unused;
}

int main(void) {
    static char buffer[1 << 18];
    pthread_t thread;
    if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, echo, NULL)) return 1;
    int zero = open("/dev/zero", O_RDONLY);
    long slept = sleeps(), lasted = 0, rounds = 0;
    asked = 0;
    for (int i = 0; i < READS; i++) {
        long start = now();
        if (pread(zero, buffer, sizeof buffer, 0) < 0) return 1;
        lasted += now() - start > LONG_NS;
    }
    printf("%d %ld %ld %ld\n", READS, asked, lasted, sleeps() - slept);
    for (slept = 0; slept < SLEEPS; rounds++) {
        if (write(there[1], buffer, 1) != 1) return 1;
        long before = sleeps();
        if (readv(back[0], &(struct iovec){buffer, 1}, 1) != 1) return 1;
        slept += sleeps() > before;
    }
    printf("%ld %ld\n", 2 * rounds, slept);
}
