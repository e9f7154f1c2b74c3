/* journal.h: the recent steps of one thread, kept until there is hindsight enough to judge them. */
#ifndef LP_REPORT_JOURNAL_H
#define LP_REPORT_JOURNAL_H

#include "src/report/places.h"

enum lp_step_kind {
    LP_STEP_CALL,   /* C calls Lua */
    LP_STEP_RESUME, /* `amount` is how long the coroutine had waited, or 0 for a new one */
    LP_STEP_LEAVE,  /* the end of either; `what` ran, and `amount` is its coroutine's ordinal */
    LP_STEP_WAIT,   /* at its end; `what` is its site, and `amount` how long it slept */
    LP_STEP_MARK,   /* the program says that a frame ends */
    LP_STEP_SAMPLE, /* `what` is its stack, and `flags` are its own */
    LP_STEP_PAUSE,  /* `what` set the collector off, and `amount` is its CPU time */
    LP_STEP_GAP,    /* events were lost */
};

enum lp_step_flag {
    LP_STEP_AGAIN = 1,         /* on a leave and a resume: one coroutine, with no wait between */
    LP_STEP_FOLLOWED = 2,      /* on a leave: the next call or resume came at once */
    LP_STEP_TURN = 4,          /* on a resume: coroutines are taking turns */
    LP_STEP_AMONG = 8,         /* on a resume: some other coroutine is suspended */
    LP_STEP_IN_COROUTINE = 16, /* on a wait */
};

/* A thread's running totals. */
struct lp_clocks {
    uint64_t time, cpu_ns, runnable_ns;
};

struct lp_step {
    struct lp_clocks at;
    uint64_t begin, amount; /* `begin` is a wait's */
    char *target;           /* a wait's; may be NULL */
    uint32_t what;
    uint16_t level; /* after the step */
    uint8_t kind, flags;
};

/* The coroutine that last ran at a level. */
struct lp_last_run {
    uint64_t ordinal, born;
    bool has_yielded;
    bool is_recent; /* no wait has followed */
};

/* Start it zeroed, but for `grain`. */
struct lp_journal {
    LP_ARRAY(struct lp_step) steps;
    struct lp_places places;
    uint64_t grain; /* slices that follow each other within this time are kept as one */
    uint32_t level;
    size_t last_leave; /* its place in `steps` plus 1, until the next call or resume */
    struct lp_last_run last_runs[LP_LEVELS];
    bool has_lua;
};

void lp_journal_call(struct lp_journal *journal, struct lp_clocks at);
void lp_journal_resume(struct lp_journal *journal, struct lp_clocks at,
                       const struct lp_coroutine *coroutine, bool is_among_others);

/* `coroutine` is NULL for a call. */
void lp_journal_leave(struct lp_journal *journal, struct lp_clocks at, uint32_t function,
                      const struct lp_coroutine *coroutine);

/* A resume and its yield, on a thread that runs throughout. */
void lp_journal_slice(struct lp_journal *journal, struct lp_clocks at, uint64_t length,
                      const struct lp_coroutine *coroutine, bool is_among_others);

/* A wait has ended. Its call is NULL for a sleep in no known call, and empty for a poll whose stack
 * was not read. `waiter` is the coroutine that runs, or NULL. */
void lp_journal_wait(struct lp_journal *journal, struct lp_clocks at, struct lp_sites *sites,
                     const struct lp_wait *wait, const struct lp_coroutine *waiter);

void lp_journal_mark(struct lp_journal *journal, struct lp_clocks at);

static inline struct lp_step *lp_journal_add(struct lp_journal *journal, struct lp_clocks at,
                                             enum lp_step_kind kind, uint32_t what) {
    struct lp_step *step = LP_APPEND(journal->steps);
    *step = (struct lp_step){at, .what = what, .level = (uint16_t)journal->level, .kind = kind};
    return step;
}

/* Forgets the first so many steps. */
void lp_journal_drop(struct lp_journal *journal, size_t count);

void lp_journal_free(struct lp_journal *journal);

#endif
