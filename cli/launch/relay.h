/* relay.h: stands between the command and whoever started luaprof.
 *
 * The command shares our process group, so the terminal and job control treat the two as one. A
 * signal sent to us alone is passed on; one sent to the group has reached the command already.
 * The kernel does not say which it was, so an idle helper in the group serves as a witness.
 */
#ifndef LP_LAUNCH_RELAY_H
#define LP_LAUNCH_RELAY_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/launch/child.h"

struct lp_relay {
    int signals;
    pid_t command, witness;
    int witness_channel;
    sigset_t witnessed; /* a first Ctrl-C may have come before the command and the witness did */
    bool asked_to_stop;
    bool ended; /* the command has; then `wait_status` is set */
    int wait_status;
    bool alone;       /* no process that the command started is left either */
    bool interrupted; /* we were told to end, and the command was no longer there to be told */
};

/* Blocks all signals, and notes what the child must get back. */
void lp_relay_prepare(struct lp_relay *relay, struct lp_inheritance *inheritance);

void lp_relay_start(struct lp_relay *relay, pid_t command);

/* Handles signals and ended children until the monotonic time `deadline`, or until one happens. */
void lp_relay_wait(struct lp_relay *relay, uint64_t deadline);

#endif
