/* signals.c: prints its id, then the number of each signal that it gets, until SIGTERM. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    sigset_t set;
    sigemptyset(&set);
    const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGUSR1, SIGTERM,
                           SIGCONT, SIGTSTP, SIGWINCH, SIGRTMAX};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", getpid());
    for (int number = 0; number != SIGTERM;)
        if ((number = sigwaitinfo(&set, NULL)) > 0) printf("%d\n", number);
}
