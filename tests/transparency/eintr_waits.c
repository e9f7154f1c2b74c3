/* Waits that the kernel never restarts must not fail with EINTR because of a
 * sampling signal, whether this thread or another one is using the CPU. */
#include "common.h"
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>

static atomic_int stop;
static int epoll_fd;
static sem_t never_posted;

static int wait_nanosleep(void) {
    return nanosleep(&(struct timespec){0, 8000000}, NULL);
}
static int wait_poll(void) {
    return poll(NULL, 0, 8);
}
static int wait_select(void) {
    return select(0, NULL, NULL, NULL, &(struct timeval){0, 8000});
}
static int wait_epoll(void) {
    return epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, 8);
}
static int wait_usleep(void) {
    return usleep(8000);
}

static int wait_semaphore(void) {
    struct timespec deadline = ms_from_now(CLOCK_REALTIME, 8);
    return sem_timedwait(&never_posted, &deadline);
}

/* With signals blocked here, a process-wide timer lands on the waiting thread. */
static void *burn(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (!stop) busy_lua(5);
    return unused;
}

int main(void) {
    static const struct {
        const char *name;
        int (*call)(void);
    } waits[] = {
        {"nanosleep", wait_nanosleep}, {"poll", wait_poll},     {"select", wait_select},
        {"epoll_wait", wait_epoll},    {"usleep", wait_usleep}, {"sem_timedwait", wait_semaphore},
    };
    pthread_t burner;
    CHECK((epoll_fd = epoll_create1(0)) >= 0);
    CHECK(sem_init(&never_posted, 0, 0) == 0);
    CHECK(pthread_create(&burner, NULL, burn, NULL) == 0);
    for (size_t i = 0; i < COUNT(waits); i++) {
        int interrupted = 0;
        for (int round = 0; round < 6; round++) {
            busy_lua(2);
            interrupted += waits[i].call() < 0 && errno == EINTR;
        }
        printf("%s: interrupted %d times\n", waits[i].name, interrupted);
    }
    stop = 1;
    return pthread_join(burner, NULL);
}
