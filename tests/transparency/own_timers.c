/* The three interval timers and their signals belong to the program: they
 * start unused, fire when armed and stay silent once disarmed. */
#include "common.h"

static volatile sig_atomic_t ticks;

static void count_tick(int signo) {
    (void)signo;
    ticks++;
}

static void exercise(const char *name, int timer, int signo) {
    struct sigaction before;
    struct itimerval value;
    CHECK(sigaction(signo, NULL, &before) == 0 && getitimer(timer, &value) == 0);
    int unused = before.sa_handler == SIG_DFL && !timerisset(&value.it_value);

    ticks = 0;
    on_signal(signo, count_tick);
    busy_lua(30);
    int early = ticks;
    tick_every(timer, 5000);
    while (ticks < early + 3) busy_lua(2);
    tick_every(timer, 0);

    ticks = 0;
    busy_lua(30);
    printf("%s: unused %s, ticks before %d, after %d\n", name, yes_no(unused), early, (int)ticks);
    on_signal(signo, SIG_DFL);
}

int main(void) {
    exercise("SIGPROF", ITIMER_PROF, SIGPROF);
    exercise("SIGVTALRM", ITIMER_VIRTUAL, SIGVTALRM);
    exercise("SIGALRM", ITIMER_REAL, SIGALRM);
    busy_lua(30);
    return 0;
}
