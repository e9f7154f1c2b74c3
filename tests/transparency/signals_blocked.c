/* With all signals blocked, signalfd and sigwait must see only the program's
 * own; no sampling signal may appear and no profiler thread may take one. */
#include "common.h"
#include <sys/signalfd.h>

int main(void) {
    sigset_t all;
    struct signalfd_siginfo info;
    int signo;
    busy_lua(10);
    sigfillset(&all);
    CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    int fd = signalfd(-1, &all, SFD_NONBLOCK);
    CHECK(fd >= 0);

    kill(getpid(), SIGTERM);
    busy_lua(50);
    while (read(fd, &info, sizeof info) == sizeof info) printf("signalfd: %u\n", info.ssi_signo);

    busy_lua(50);
    kill(getpid(), SIGRTMAX);
    CHECK(sigwait(&all, &signo) == 0);
    printf("sigwait got our signal: %s\n", yes_no(signo == SIGRTMAX));
    printf("none left: %s\n", yes_no(sigtimedwait(&all, NULL, &(struct timespec){0, 0}) < 0));
    return 0;
}
