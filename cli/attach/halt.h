/* halt.h: stops threads of another process with ptrace, for a moment.
 *
 * From the first stop until the release, all of our own signals wait, so that nothing but SIGKILL
 * or SIGSTOP can keep us from letting go. Should we die, the kernel lets go.
 */
#ifndef LP_ATTACH_HALT_H
#define LP_ATTACH_HALT_H

#include <signal.h>

#include "cli/attach/machine.h"
#include "src/base/alloc.h"
#include "src/base/map.h"

enum lp_stop {
    LP_STOP_AWAITED, /* it has not stopped yet */
    LP_STOP_OURS,
    LP_STOP_SIGNAL, /* it was about to take `signal`, and will at its release */
    LP_STOP_GROUP,  /* the process is stopped, and stays so */

    LP_STOP_GONE,
};

struct lp_tracee {
    pid_t tid;
    enum lp_stop stop;
    int signal;
    bool runs_our_code; /* so its system calls are not the program's */
    struct lp_position position;
};

struct lp_halt {
    pid_t pid;
    int refusal; /* the errno with which the kernel refused a thread */
    LP_ARRAY(struct lp_tracee) threads;
    struct lp_map spared; /* see lp_is_in_transfer */
    sigset_t own_mask;
};

/* Whether a thread sleeps in a call that a stop might end with only part of its bytes moved. */
bool lp_is_in_transfer(pid_t pid, pid_t tid);

void lp_halt_begin(struct lp_halt *halt, pid_t pid);

/* The thread, valid until the next halt; or NULL if it did not stop in time. */
struct lp_tracee *lp_halt_thread(struct lp_halt *halt, pid_t tid);

/* Returns whether all threads have stopped in time. One that is in a transfer is left to sleep, as
 * long as there is another: it runs no code either. */
bool lp_halt_all(struct lp_halt *halt);

/* Lets a thread go on, with its `signal`. */
void lp_halt_continue(struct lp_tracee *thread);

/* Waits until the monotonic time `deadline` for it to stop, and returns whether it has. */
bool lp_halt_await(struct lp_tracee *thread, uint64_t deadline);

/* Stops it again. */
bool lp_halt_again(struct lp_tracee *thread);

/* Both reach read-only memory too. `size` is at most 8. */
bool lp_halt_peek(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t *value);
bool lp_halt_poke(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t value);

void lp_halt_release(struct lp_halt *halt);

/* Lets go of threads that stopped too late. Call it often, outside a halt. */
void lp_halt_release_stragglers(void);

#endif
