/* sleeper.c: sleeps in the call that its argument names, and says how that ended. Each ends when
 * the input does, or at SIGUSR1, or else after one second. A name that starts with "timed_" gives
 * a timeout that no test outlasts to a call that otherwise has none. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define LONG_MS 1000000

static void on_signal(int number) {
    (void)number;
}

/* ends[0] is the terminal, and ends[1] its master. */
static void open_terminal(int ends[2], cc_t least, cc_t time) {
    struct termios modes;
    ends[1] = posix_openpt(O_RDWR | O_NOCTTY);
    ends[0] = unlockpt(ends[1]) == 0 ? open(ptsname(ends[1]), O_RDWR | O_NOCTTY) : -1;
    if (tcgetattr(ends[0], &modes) != 0) abort();
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = least;
    modes.c_cc[VTIME] = time;
    tcsetattr(ends[0], TCSANOW, &modes);
}

static long read_timed_terminal(void) {
    int ends[2];
    char byte;
    open_terminal(ends, 0, 255);
    return read(ends[0], &byte, 1);
}

/* Waits for 8 bytes, of which 4 are there. */
static long read_at_least(const char *limit, int ends[2]) {
    char bytes[16];
    if (!strcmp(limit, "vmin"))
        open_terminal(ends, 8, 0);
    else
        setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){8}, sizeof(int));
    if (write(ends[1], "1234", 4) != 4) abort();
    if (fork() == 0) _exit(read(STDIN_FILENO, bytes, 1) != 0 || write(ends[1], "5678", 4) != 4);
    return read(ends[0], bytes, sizeof bytes);
}

static long sleep_in(const char *name, const sigset_t *wake) {
    int is_timed = !strncmp(name, "timed_", 6);
    const char *call = is_timed ? name + 6 : name;
    struct epoll_event event = {EPOLLIN, {0}};
    struct timespec second = {1, 0}, soon;
    sigset_t none;
    sem_t never;
    int epoll = epoll_create1(0), ends[2];
    char byte;
    sigemptyset(&none);
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){is_timed ? LONG_MS : 0, 0},
               sizeof(struct timeval));
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_sec++;
    if (!strcmp(call, "read")) return read(STDIN_FILENO, &byte, 1);
    if (!strcmp(call, "epoll_wait")) return epoll_wait(epoll, &event, 1, is_timed ? LONG_MS : -1);
    if (!strcmp(call, "sigtimedwait"))
        return sigtimedwait(wake, NULL, is_timed ? &(struct timespec){LONG_MS, 0} : NULL);
    if (!strcmp(call, "terminal")) return read_timed_terminal();
    if (!strcmp(call, "vmin") || !strcmp(call, "lowat")) return read_at_least(call, ends);
    if (!strcmp(call, "epoll_pwait")) return epoll_pwait(epoll_create1(0), &event, 1, -1, &none);
    if (!strcmp(call, "sigsuspend")) return sigsuspend(&none);
    if (!strcmp(call, "nanosleep")) return nanosleep(&second, NULL);
    if (!strcmp(call, "poll")) return poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1000);
    if (!strcmp(call, "ppoll")) return ppoll(NULL, 0, &second, NULL);
    if (!strcmp(call, "select")) return select(0, NULL, NULL, NULL, &(struct timeval){1, 0});
    if (!strcmp(call, "sem_timedwait")) return sem_timedwait(&never, &soon);
    if (fork() == 0) _exit(read(STDIN_FILENO, &byte, 1) != 0 || write(ends[1], "", 1) != 1);
    return recv(ends[0], &byte, 1, 0);
}

int main(int count, char **arguments) {
    sigset_t wake, mask;
    struct timespec before, after;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    sigprocmask(SIG_SETMASK, &wake, NULL);
    signal(SIGUSR1, on_signal);
    puts("ok");
    fflush(stdout);
    clock_gettime(CLOCK_MONOTONIC, &before);
    errno = 0;
    long result = sleep_in(arguments[count - 1], &wake);
    int error = errno;
    clock_gettime(CLOCK_MONOTONIC, &after);
    sigemptyset(&mask);
    sigprocmask(SIG_SETMASK, NULL, &mask);
    int own_mask = sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGUSR2);
    long ms = (after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000;
    printf("%ld %d %d %ld\n", result, error, own_mask, ms);
    fflush(stdout);
    return pause();
}
