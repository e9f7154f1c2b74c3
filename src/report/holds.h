/* holds.h: cuts one thread's journal into start-up, turns and holds. docs/reference/findings.md
 * defines them.
 *
 * At most one hold is open at a time. It is a callback or a task's slice; or the Lua that a loop
 * runs between those; or, where the program paces itself, a whole frame.
 */
#ifndef LP_REPORT_HOLDS_H
#define LP_REPORT_HOLDS_H

#include "src/report/journal.h"
#include "src/report/latency.h"
#include "src/report/makeup.h"

#define LP_LOOP_CALLS 32

enum lp_hold_kind { LP_NO_HOLD, LP_HOLD_CALL, LP_HOLD_SLICE, LP_HOLD_STRETCH, LP_HOLD_GAME_FRAME };

struct lp_hold {
    enum lp_hold_kind kind;
    struct lp_clocks begin;
    uint64_t origin;      /* when the slice began, of which this may be a later part */
    uint64_t sampled_cpu; /* the thread's, at the last sample */
    uint32_t body;        /* the function that was seen to take most of it, as a stack */
    uint64_t body_ns;
    bool has_polled;
    struct lp_makeup makeup;
};

struct lp_start_up {
    uint64_t begin, duration_ns;
    struct lp_parts parts;
};

struct lp_game_frame {
    uint64_t end, length;
};

/* What is known of a thread's loop. */
struct lp_loop_figures {
    struct lp_latency turns, frames;
    LP_ARRAY(struct lp_game_frame) each_frame;
    struct lp_start_up start_up; /* its duration is 0 if it was not seen */
    uint64_t judged_ns;          /* the time after start-up in which it had a loop or tasks */
    uint64_t unjudged_ns;        /* the longest hold that seemed to follow the end of a loop */
    struct lp_makeup brief;      /* the waits of the holds that were no stalls */
    bool has_loop, has_tasks;
    bool is_woken_for_frames; /* by another thread, as through a condition */
};

struct lp_holds;

/* The same for all threads. */
struct lp_hold_rules {
    struct lp_lens *lens;
    struct lp_sites *sites;
    uint64_t threshold;
    bool keeps_figures;
    /* Takes over the stall. One that is in doubt came after the loop's last wait, and may be the
     * program shutting down. */
    void (*found)(struct lp_holds *, struct lp_finding stall, bool is_in_doubt);
    void (*turn)(struct lp_holds *, uint64_t length); /* may be NULL */
};

/* Start it zeroed, and then call lp_holds_begin. */
struct lp_holds {
    struct lp_hold_rules *rules;
    struct lp_loop_figures figures;
    struct lp_hold hold;
    struct lp_place loop;  /* of the last idle wait; its key is 0 before the first */
    struct lp_place first; /* of the first, if `expects_loop` */
    struct lp_clocks at;   /* of the last step */
    uint64_t stalled_until;
    uint32_t level, task_level;
    uint64_t entered_cpu[LP_LEVELS];
    uint64_t turn_begin, frame_begin, frame_period; /* the first two are times plus 1, or 0 */
    uint32_t turn_site, frame_key, last_paced;      /* the last two are keys of places */
    uint64_t last_paced_end;
    /* Frames of the loop's function that have called something other than the wait. An idle wait
     * has followed the first `proven`, so those are within the loop. */
    uint32_t calls[LP_LOOP_CALLS];
    uint64_t called_by[LP_LOOP_CALLS]; /* the time by which each had surely been made */
    uint8_t call_count, proven;
    struct {
        bool goes_on, may_resume;
        uint64_t waits, asleep_ns; /* idle ones */
        struct lp_map files;       /* by main chunk: the coroutine of its first run, plus 1 */
        struct lp_hold whole;
    } start_up;
    bool expects_loop, has_left_frames;
    bool is_final; /* no step will follow those in the journal */
};

/* `is_born` if the thread starts here, so that its start-up is seen. */
void lp_holds_begin(struct lp_holds *holds, struct lp_hold_rules *rules, struct lp_clocks at,
                    bool is_born);

/* Judges the first so many steps, by places that have just been ranked. */
void lp_holds_take(struct lp_holds *holds, const struct lp_journal *journal, size_t count);

/* For a wait that is not over, after all steps. If it is idle, ends the open hold and returns true.
 */
bool lp_holds_await(struct lp_holds *holds, const struct lp_journal *journal,
                    const struct lp_step *wait);

/* Whether the open hold is a stall, if it goes on until `now` and includes a wait that is not over.
 * `wait` may be NULL. If so, gives the stall for the caller to free. */
bool lp_holds_peek(struct lp_holds *holds, struct lp_clocks now, const struct lp_step *wait,
                   struct lp_finding *stall);

/* The thread has ended, and all its steps have been taken. */
void lp_holds_end(struct lp_holds *holds, struct lp_clocks at);

void lp_loop_figures_free(struct lp_loop_figures *figures);
void lp_holds_free(struct lp_holds *holds);

/* Whether a stack is more than a remark, such as that no Lua ran. */
bool lp_stack_is_lua(const struct lp_names *names, uint32_t stack);

#endif
