/* session.h: this process's part in a recording. */
#ifndef LP_PRELOAD_CORE_SESSION_H
#define LP_PRELOAD_CORE_SESSION_H

#include "preload/core/guest.h"
#include "src/wire/pool.h"

/* In a page that the kernel zeroes in a forked child, however it was forked. */
struct lp_process {
    _Atomic uint64_t walker; /* see loader/lock.c */
    _Atomic uint64_t image;  /* 0 until a thread joins, and once recording has stopped */
    int32_t pid;
    uint64_t pid_namespace, parent_image;
    _Atomic uint32_t announced;   /* a bit for each runtime that the launcher knows of */
    _Atomic uint32_t lines_taken; /* of the console */
};

struct lp_session {
    struct lp_process *process; /* never NULL */
    struct lp_pool pool;        /* its slots and chunks are reached through window.h */
    enum lp_clock clock;
    uint64_t slow_call;
    uint32_t memory_rate;
    bool leaves_children;                     /* a forked child is not to record */
    bool counts;                              /* instructions */
    struct lp_pool_header *_Atomic recording; /* the pool's, or NULL */
    uint32_t number;                          /* rises with each attachment */
};

extern LP_HIDDEN struct lp_session lp_session;

/* Begins to record into a pool of `count` chunks, whose first `mapped` bytes are mapped. `room` is
 * as lp_window_room gave it. The first is for the constructor, and the second for an attachment. */
void lp_session_begin(struct lp_pool_header *header, uint32_t count, size_t mapped, size_t room);
void lp_session_begin_attached(struct lp_pool_header *header, uint32_t count, size_t mapped,
                               size_t room);

/* Notes that this process is in a PID namespace from which the launcher cannot be seen. */
void lp_session_hides_launcher(void);

/* In a forked child: maps the pool anew, and puts private memory where the slot's thread has been
 * writing. */
void lp_session_divert(const struct lp_slot *slot);

/* Unless recording goes on, unmaps what no thread may still be writing to. */
void lp_session_release(void);

/* Fills in the process's part of a new thread's identity. Returns false in a vfork child. */
bool lp_session_identify(struct lp_identity *identity);

/* Stops if the launcher has asked for it. Returns whether recording goes on. */
bool lp_session_poll(void);

/* The pool stays mapped, since other threads may be writing to it. */
void lp_session_stop(void);

#endif
