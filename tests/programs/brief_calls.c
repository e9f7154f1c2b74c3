/* brief_calls.c: reads that are slow and never block, and others that block briefly, `suddenly` or
 * `rarely`. Link it with -rdynamic: it counts luaprof's calls of getrusage by standing in for that.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define READS 10000
#define SLEEPS 1000
#define LONG_NS 90000

static long asked;
static int zero, timer;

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

/* Returns whether it lasted. */
static int read_zeros(void) {
    static char buffer[1 << 18];
    long start = now();
    if (pread(zero, buffer, sizeof buffer, 0) < 0) exit(1);
    return now() - start > LONG_NS;
}

/* Returns whether it slept. */
static int nap(void) {
    long expiries, before = sleeps();
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 25000}, NULL);
    if (readv(timer, &(struct iovec){&expiries, sizeof expiries}, 1) < 0) exit(1);
    return sleeps() > before;
}

/* Prints the calls before the sleeps, luaprof's questions about them, and how many of them lasted
 * or slept. Then the calls that came after, and how many of those slept. */
static void suddenly(void) {
    long slept = sleeps(), lasted = 0, rounds = 0;
    asked = 0;
    for (int i = 0; i < READS; i++) lasted += read_zeros();
    printf("%d %ld %ld %ld\n", READS, asked, lasted, sleeps() - slept);
    for (slept = 0; slept < SLEEPS; rounds++) slept += nap();
    printf("%ld %ld\n", rounds, slept);
}

/* Prints the sleeps in the naps, and elsewhere; then the reads that lasted just after a nap. */
static void rarely(void) {
    long before = sleeps(), slept = 0, lasted = 0;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 1100; i++) lasted += read_zeros() && i < 100;
        slept += nap();
    }
    printf("%ld %ld %ld\n", slept, sleeps() - before - slept, lasted);
}

int main(int count, char **words) {
    zero = open("/dev/zero", O_RDONLY);
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    (words[count - 1][0] == 's' ? suddenly : rarely)();
}
