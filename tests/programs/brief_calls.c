/* brief_calls.c: makes thousands of reads that are slow and never block, and among them a few that
 * block briefly. Prints how many of those slept, and how often it slept elsewhere. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

static int zero, timer;

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void read_zeros(void) {
    static char buffer[1 << 17];
    if (pread(zero, buffer, sizeof buffer, 0) < 0) exit(1);
}

/* Returns whether it slept. */
static int nap(void) {
    long expiries, before = sleeps();
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 60000}, NULL);
    if (readv(timer, &(struct iovec){&expiries, sizeof expiries}, 1) < 0) exit(1);
    return sleeps() > before;
}

int main(void) {
    zero = open("/dev/zero", O_RDONLY);
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    long before = sleeps(), slept = 0;
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 1100; i++) read_zeros();
        slept += nap();
    }
    printf("%ld %ld\n", slept, sleeps() - before - slept);
}
