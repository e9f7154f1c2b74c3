/* halt.h: stops threads of another process with ptrace, for a moment.
 *
 * From the first stop until the release, all of our own signals wait, so that nothing but SIGKILL
 * or SIGSTOP can keep us from letting go. Should we die, the kernel lets go.
 */
#ifndef LP_ATTACH_HALT_H
#define LP_ATTACH_HALT_H

#include <signal.h>

#include "cli/attach/interrupted.h"
#include "src/base/alloc.h"

enum lp_stop {
    LP_STOP_AWAITED, /* it has not stopped yet */
    LP_STOP_OURS,
    LP_STOP_SIGNAL, /* it was about to take `signal`, and will at its release */
    LP_STOP_GROUP,  /* the process is stopped, and stays so */

    LP_STOP_GONE,
};

struct lp_tracee {
    pid_t pid, tid;
    uint64_t room;    /* its process's spare code */
    unsigned filters; /* as in its halt */
    enum lp_stop stop;
    int signal;
    uint64_t since;     /* when we stopped it in a call or code of its own, or 0 */
    uint64_t slept_at;  /* its stack pointer, if it was seen asleep once it was traced */
    bool was_asleep;    /* until the stop, in a call that costs something to stop */
    bool runs_our_code; /* so its system calls are not the program's */
    struct lp_position position;
};

/* A thread that is left to sleep, since a stop would disturb its call. It runs no code either. */
struct lp_sleeper {
    pid_t tid;
    long switches; /* so far */
    uint64_t sp;
};

struct lp_halt {
    pid_t pid;
    uint64_t room;
    unsigned filters;
    int refusal;           /* the errno with which the kernel refused a thread */
    int memory;            /* through which code is written while no thread is stopped, or -1 */
    uint64_t last_request; /* when it last took in a thread */
    LP_ARRAY(struct lp_tracee) threads;
    LP_ARRAY(struct lp_sleeper) spared;
    LP_ARRAY(struct lp_sleeper) costly; /* all that cost something to stop, spared or not */
    sigset_t own_mask;
};

enum lp_stop_cost lp_halt_cost(pid_t pid, pid_t tid);

/* The number of its seccomp filters. */
unsigned lp_halt_filters(pid_t pid, pid_t tid);

/* `room` is the process's spare code. A thread may be made to ask the kernel if it has no more than
 * `filters`. Threads whose stop costs at least `spare` are spared for as long as they sleep. */
void lp_halt_begin(struct lp_halt *halt, pid_t pid, uint64_t room, unsigned filters,
                   enum lp_stop_cost spare);

/* The thread, valid until the next halt; or NULL if it did not stop in time. */
struct lp_tracee *lp_halt_thread(struct lp_halt *halt, pid_t tid);

/* Returns whether all threads that are not spared have stopped in time. */
bool lp_halt_all(struct lp_halt *halt);

/* Whether all that are spared still sleep. */
bool lp_halt_holds(const struct lp_halt *halt);

/* Lets a thread go on, with its `signal`. */
void lp_halt_continue(struct lp_tracee *thread);

/* Waits until the monotonic time `deadline` for it to stop, and returns whether it has. */
bool lp_halt_await(struct lp_tracee *thread, uint64_t deadline);

/* Stops it again. */
bool lp_halt_again(struct lp_tracee *thread);

/* Both reach read-only memory too. `size` is at most 8. */
bool lp_halt_peek(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t *value);
bool lp_halt_poke(const struct lp_tracee *thread, uint64_t address, size_t size, uint64_t value);

/* After lp_halt_all: replaces a value if it is the one expected. */
void lp_halt_exchange(const struct lp_halt *halt, uint64_t address, size_t size, uint64_t expected,
                      uint64_t value);

/* Lets all go, and waits a while if that leaves stragglers: threads that have yet to stop. */
void lp_halt_release(struct lp_halt *halt);

/* Lets go of stragglers that have stopped since. Call it often. A halt does, while it waits. */
void lp_halt_release_stragglers(void);

/* The same, for the last time. The kernel would let them go with their calls cut short. */
void lp_halt_await_stragglers(void);

#endif
