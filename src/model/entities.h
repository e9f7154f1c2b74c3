/* entities.h: the model's threads, coroutines and zones, and what its observers are told of them.
 */
#ifndef LP_MODEL_ENTITIES_H
#define LP_MODEL_ENTITIES_H

#include "src/model/names.h"
#include "src/model/run.h"
#include "src/model/state.h"
#include "src/wire/mix.h"

struct lp_window {
    uint64_t begin, end;
};

#define LP_WHOLE ((struct lp_window){0, UINT64_MAX})

struct lp_wait {
    char *call;         /* NULL outside a wait */
    const char *target; /* its file, pipe or peer; may be empty */
    enum lp_call_kind kind;
    bool is_input; /* see LP_WAIT_ON_INPUT */
    uint32_t stack;
    uint64_t begin;
    uint64_t asleep_ns; /* within the window */
};

/* Tells apart the places where threads wait. Recordings store it. */
static inline uint64_t lp_site_key(uint32_t stack, const char *call) {
    return lp_hash_text(stack, call);
}

/* Time in the collector, clipped to the window: one long step or collection, or the sum of brief
 * steps. Those are told together, at the end of the last, each time they reach about 0.5 ms. */
struct lp_pause {
    uint64_t begin, end; /* equal for brief steps */
    uint64_t cpu_ns;
    uint64_t longest_ns; /* of one pause: without time preempted, but with a finalizer's waits */
    uint32_t stack;      /* that set it off; without LP_COLLECTOR */
};

/* One or more cycles of a Lua state's collector have ended, the last just now. */
struct lp_collection {
    uint32_t heap;   /* the N in the counter "Lua heap PID/N" */
    uint32_t cycles; /* the minor ones of the generational mode too */
    uint64_t bytes;  /* in use */
    bool is_major;   /* it could free any object, so `bytes` holds no old garbage */
};

/* A vm is a Lua state with all its coroutines. */
struct lp_vm {
    bool is_open;
    bool has_sibling; /* its process has had another */
    int32_t pid;
    uint32_t heap;             /* as in lp_collection; 0 until it is known */
    char name[LP_MAX_VM_NAME]; /* may be empty */
};

struct lp_thread {
    uint64_t ordinal; /* numbers all entities of a replay from 1; 0 while the handle is free */
    uint64_t born, since;
    uint64_t accounted;    /* its CPU time up to here has gone to `unsampled_ns` or to a body's */
    uint64_t unsampled_ns; /* outside coroutines */
    uint32_t handle;
    int32_t pid, tid;
    uint32_t top;            /* the coroutine that is running */
    uint32_t zone;           /* the innermost that is open outside coroutines */
    uint32_t vm;             /* see LP_EVENT_THREAD_VM; it may be closed */
    uint32_t calls, resumes; /* that are open: from C into Lua, and of coroutines */
    enum lp_cpu cpu;
    enum lp_state state;
    bool is_cut_off;               /* see LP_EVENT_THREAD_END */
    bool in_gap, is_under_way;     /* see LP_EVENT_UNDER_WAY */
    bool is_collecting;            /* it is in a long pause */
    struct lp_pause pause;         /* that one, in the spans that have closed */
    uint64_t ran_ns, preempted_ns; /* of late: on CPU, and briefly preempted */
    struct lp_wait wait;
    char name[32];
};

struct lp_coroutine {
    uint64_t ordinal, number;
    uint64_t born, since, slice_begin;
    uint64_t resumes, longest_slice; /* within the window */
    uint32_t handle;
    int32_t pid;
    uint32_t body;            /* a stack of one frame */
    uint32_t label;           /* the same, under the name that the program has given it; else 0 */
    uint32_t zone;            /* the innermost that is open */
    uint32_t vm, handler;     /* either may be 0; see LP_EVENT_HANDLER */
    uint32_t stack;           /* where it last yielded */
    uint32_t thread, resumer; /* while it runs or resumes another */
    uint32_t resumed;         /* while it resumes another */
    uint8_t state;            /* enum lp_state; LP_ON_CPU stands for its thread's, whichever */
    bool has_yielded;
    bool is_held; /* see LP_EVENT_HELD */
};

/* Clipped to the window, and possibly empty. */
struct lp_span {
    uint64_t begin, end;
    enum lp_state state;
    uint32_t stack;
    const struct lp_wait *wait; /* for a sleep in a known call */
    bool is_collecting;         /* it is part of a long pause for the collector */
};

/* The CPU time of each body function is known exactly, and so is each thread's outside coroutines.
 * A sample stands for all of its kind since the one before, so code that is hard to catch gets no
 * less than its due. Time that no sample can stand for is given with stack 0, and at the finish
 * with no thread. */
struct lp_sample {
    uint32_t stack;
    unsigned flags; /* enum lp_sample_flag */
    uint64_t cpu_ns;
    bool in_coroutine;
    uint32_t body;
    const struct lp_coroutine *coroutine; /* NULL outside one, and at the finish */
    /* One that goes to `weight` has no CPU time, but so much of something else: */
    enum lp_substance substance;
    uint64_t amount;
    uint64_t block_size; /* by which the sampled block grew */
    /* `stack` with the frames of machine code that its innermost function called. The host's
     * frames stand in the place of LP_OUTSIDE_LUA. It may have more remarks, such as
     * "(rehashing a table)" before the interpreter's frames that do it. 0 if there is only `stack`.
     */
    uint32_t native;
};

/* A path is a stack of labels, which are functions from nowhere. Those of a GPU have a shape of 1.
 */
struct lp_zone {
    uint32_t path;
    uint32_t outer; /* the open zone around it; for a free one, the next that is free */
    uint64_t begin;
    uint64_t cpu_ns; /* of its owner and of the coroutines that it resumed, within the window */
};

/* Clipped to the window. A GPU's is told some time after its end. */
struct lp_zone_span {
    uint32_t path;
    uint64_t begin, end, cpu_ns;
    enum lp_zone_ending ending;
    bool on_gpu;
};

struct lp_set_value {
    uint32_t label;
    double value;
};

/* A resume and the yield that is the very next event, as it mostly is. */
struct lp_whole_slice {
    uint64_t begin, end;
    uint32_t thread, coroutine, stack;
};

struct lp_model;

/* Any callback may be NULL, and none may be set after lp_model_observe. The entity is passed as it
 * was during the span. */
struct lp_observer {
    void (*thread_span)(struct lp_observer *, const struct lp_thread *, const struct lp_span *);
    void (*coroutine_span)(struct lp_observer *, const struct lp_coroutine *,
                           const struct lp_span *);
    /* Before a resume, and after a coroutine's last span on a thread. */
    void (*resume)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *);
    void (*slice_end)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *);
    /* Stands for the resume, the two spans and the slice's end, if all observers of those have it
     * and none refuses. The thread is on a CPU and runs no other coroutine. All is as before the
     * resume. */
    void (*whole_slice)(struct lp_observer *, const struct lp_coroutine *,
                        const struct lp_whole_slice *);
    bool (*refuses_slice)(struct lp_observer *, const struct lp_coroutine *,
                          const struct lp_whole_slice *);
    void (*sample)(struct lp_observer *, const struct lp_thread *, const struct lp_sample *);
    void (*weight)(struct lp_observer *, const struct lp_thread *, const struct lp_sample *);
    /* The coroutine is the one that runs, or NULL. */
    void (*pause)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *,
                  const struct lp_pause *);
    void (*collection)(struct lp_observer *, const struct lp_thread *,
                       const struct lp_collection *);
    /* After the model's `live` has changed by so much, for blocks of that process. */
    void (*live)(struct lp_observer *, int32_t pid, uint32_t stack, int64_t change);
    void (*counter)(struct lp_observer *, const char *name, double value);
    /* Inner zones come first. It is the coroutine's, and the thread is NULL; or the thread's. */
    void (*zone)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *,
                 const struct lp_zone_span *);
    void (*game_frame)(struct lp_observer *, const struct lp_thread *, uint64_t length);
    void (*log)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *,
                const char *text);
    void (*rename)(struct lp_observer *,
                   const struct lp_coroutine *); /* before its label changes */
    void (*stack_instructions)(struct lp_observer *, uint32_t stack, uint64_t count);
    void (*coroutine_instructions)(struct lp_observer *, const struct lp_coroutine *,
                                   uint64_t count);
    void (*wait_end)(struct lp_observer *, const struct lp_thread *);
    /* Before the thread's `calls` become `depth`. */
    void (*depth)(struct lp_observer *, const struct lp_thread *, uint32_t depth, uint32_t callee);
    /* A wait that did not sleep. */
    void (*poll)(struct lp_observer *, const struct lp_thread *, const struct lp_wait *);
    /* An event whose applier is `tell`. Either entity may be NULL, unless its row says "OF". */
    void (*told)(struct lp_observer *, const struct lp_thread *, const struct lp_coroutine *,
                 const struct lp_event *);
    void (*thread_end)(struct lp_observer *, const struct lp_thread *);
    void (*coroutine_end)(struct lp_observer *, const struct lp_coroutine *, enum lp_fate);
    void (*finish)(struct lp_observer *);
    /* What an observer has learnt goes into a snapshot, and comes back even before the window. */
    void (*retell)(struct lp_observer *, struct lp_sink *);
    void (*recall)(struct lp_observer *, const struct lp_event *);
    const struct lp_model *model;
    struct lp_observer *next;
};

#define LP_MAX_OBSERVERS 23
#define LP_CALLBACK_NUMBER(name) (offsetof(struct lp_observer, name) / sizeof(void (*)(void)))

struct lp_model {
    struct lp_names names;
    struct lp_run run;
    struct lp_window window; /* its end is exact after lp_model_finish */
    bool is_cut_short;       /* the recording goes on after the window */
    uint64_t now, entities, live_coroutines;
    uint64_t events;                    /* within the window */
    LP_ARRAY(struct lp_thread) threads; /* by handle */
    LP_ARRAY(struct lp_coroutine) coroutines;
    LP_ARRAY(struct lp_vm) vms; /* by handle */
    uint32_t newest_vm;
    LP_ARRAY(uint64_t) unsampled_ns; /* by body */
    /* By stack, the bytes that it has allocated and that are still in use, from before the window
     * too. A block that no collection has judged yet counts by how many of that stack's survive. A
     * process or a Lua state that ended last counts as it was just before. */
    LP_ARRAY(uint64_t) live;
    LP_ARRAY(struct lp_zone) zones; /* counted from 1 */
    uint32_t free_zone, open_zones;
    LP_ARRAY(struct lp_set_value) gauges;
    struct lp_map gauge_index; /* a label to its place in `gauges` plus 1 */
    bool needs_cpu;            /* of samples or zones */
    bool needs_steps;          /* an observer cannot take a whole slice */
    struct lp_observer *observers;
    /* For each callback, those that have it, the latest first; then NULL. */
    struct lp_observer *audiences[LP_CALLBACK_NUMBER(model)][LP_MAX_OBSERVERS + 1];
};

/* The part of the time from `begin` until now that lies in the window. */
static inline uint64_t lp_model_since(const struct lp_model *model, uint64_t begin) {
    begin = LP_MAX(begin, model->window.begin);
    return model->now > begin ? model->now - begin : 0;
}

/* events.def names one for each kind of event. An entity is NULL unless it is alive. */
typedef void lp_applier(struct lp_model *model, struct lp_thread *thread,
                        struct lp_coroutine *coroutine, const struct lp_event *event);

#endif
