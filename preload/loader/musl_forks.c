/* musl_forks.c: our fork handlers in a musl program that has been attached to.
 *
 * musl holds a lock during a fork's handlers, which may be waiting for a mutex of the borrowed
 * thread. So that thread cannot register any, and we stand in front of fork instead. */
#include <errno.h>
#include <unistd.h>

#include "preload/loader/real.h"

#define MOST_HANDLERS 2

static struct { lp_function *before, *in_parent, *in_child; } handlers[MOST_HANDLERS];

static size_t count; /* changes only while no call of fork comes here */

__attribute__((used)) LP_HIDDEN int lp_own_atfork(lp_function *before, lp_function *in_parent,
                                                  lp_function *in_child) __asm__("pthread_atfork");

int lp_own_atfork(lp_function *before, lp_function *in_parent, lp_function *in_child) {
    if (count == MOST_HANDLERS) return ENOMEM;
    handlers[count++] = (__typeof__(*handlers)){before, in_parent, in_child};
    return 0;
}

LP_EXPORT pid_t fork(void) {
    for (size_t i = count; i--;)
        if (handlers[i].before) handlers[i].before();
    pid_t child = LP_REAL(fork)();
    int error = errno;
    for (size_t i = 0; i < count; i++) {
        lp_function *after = child ? handlers[i].in_parent : handlers[i].in_child;
        if (after) after();
    }
    errno = error;
    return child;
}
