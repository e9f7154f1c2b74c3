/* track.h: what intake knows of one thread. */
#ifndef LP_COLLECT_TRACKS_TRACK_H
#define LP_COLLECT_TRACKS_TRACK_H

#include "cli/collect/tracks/image.h"
#include "cli/collect/tracks/timer.h"
#include "src/sched/ledger.h"

enum lp_source_of_cpu {
    LP_FROM_PERF,
    LP_FROM_PROC,
    LP_FROM_ITSELF /* a thread that is not ours to look at: only its own records tell */
};

/* What a process without our library has run since its last fork or exec. */
struct lp_unreached_program {
    uint64_t since;
    LP_ARRAY(char *) files; /* the program's own first */
    bool has_library;       /* the loader has mapped it */
};

/* The call that the thread is in. */
struct lp_call_watch {
    uint64_t seen_stamp; /* in the slot, just before the stream was drained */
    uint64_t stamp;      /* of the call that was announced from the slot, or 0 */
    size_t position;     /* its item */
    uint64_t stop_check; /* stands for the sleep that was last checked for a stop */
    bool is_stopped, is_unwrapped, is_examined;
    bool has_ended; /* some call has, in this tick */
};

/* The reading of its files in /proc. */
struct lp_task_watch {
    int schedstat_fd, stat_fd, status_fd;
    uint64_t next_poll, next_status, stack_start, cpu_ns;
};

/* See cli/collect/peek/fairness.h. */
struct lp_fairness_watch {
    struct lp_reading last;
    uint64_t contended_until;
    uint64_t taken_cpu_ns; /* the thread's CPU time at the last reading that was taken */
    unsigned passed_over;  /* readings in a row that were not taken */
};

struct lp_capture_watch {
    uint64_t captured_at;           /* 0 until there has been one */
    uint64_t jit_global, jit_state; /* the LuaJIT that it ran last, and its tagged main thread */
    uint32_t last_trace;            /* in which a reading found it */
    LP_ARRAY(struct lp_capture_timer) timers; /* by CPU */
    uint64_t counted;                         /* the time up to which they have been run */
    int cpu;
    bool is_on; /* that CPU */
    bool was_preempted;
    uint64_t resumed_at; /* after its last preemption */
};

/* A state that the thread has been running since before it was attached to. */
struct lp_found_link {
    uint64_t tagged;
    bool is_coroutine;
};

struct lp_track {
    struct lp_ledger ledger;
    struct lp_lane lane;
    pid_t pid, tid;
    char name[17];
    enum lp_source_of_cpu source;
    enum lp_cpu cpu;
    uint64_t born, cpu_since;
    uint64_t gone_at;     /* when it was found to have ended; 0 if it was not */
    uint64_t lived_until; /* the earliest end that it is then given */
    bool may_read, retired;
    bool has_exited; /* by running its exit handlers */
    struct lp_process_image *image;
    uint64_t entered;                      /* that image */
    struct lp_unreached_program unreached; /* while it has no image */
    struct lp_slot *slot;                  /* NULL if it has none */
    struct lp_stream *stream;              /* the reader of that slot's records */
    struct lp_call_watch call;
    struct lp_task_watch task;
    uint64_t sampled_at;
    struct lp_fairness_watch fairness;
    struct lp_capture_watch captures;
    LP_ARRAY(struct lp_found_link) found; /* outermost first */
    uint64_t next_found_look;
    bool hooks_switches, hides_switches; /* of C stacks, as far as it has made any */
};

static inline void lp_track_push(struct lp_track *track, int queue, struct lp_item item) {
    lp_queue_push(&track->lane.queues[queue], item);
}

/* For what the thread itself has recorded, which shows that it was running. */
static inline void lp_track_push_own(struct lp_track *track, struct lp_item item) {
    lp_track_push(track, LP_QUEUE_THREAD, item);
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, item.time);
}

void lp_track_set_cpu(struct lp_track *track, uint64_t time, enum lp_cpu cpu);
void lp_track_set_name(struct lp_track *track, uint64_t time, const char *name);
void lp_track_enter_image(struct lp_track *track, struct lp_process_image *image, uint64_t time);

/* These three keep `unreached`. The second asks /proc for the program, after what may have been an
 * exec. */
void lp_track_see_file(struct lp_track *track, const char *path);
void lp_track_look_at_program(struct lp_track *track);
void lp_track_forget_program(struct lp_track *track, uint64_t time);

/* Keeps the file open at `fd`, so that it never comes to describe another thread with the same id.
 */
bool lp_track_read_file(const struct lp_track *track, int *fd, const char *name, char *out,
                        size_t size);

/* The first sets `cpu_ns`, `delay_ns` and `slices`. The second, which costs more, sets `sleeps`,
 * `preemptions` and `asleep`. */
bool lp_track_read_schedstat(struct lp_track *track, struct lp_reading *reading);
bool lp_track_read_switches(struct lp_track *track, struct lp_reading *reading);

#endif
