/* state.h: what the merge knows besides the model. */
#ifndef LP_COLLECT_MERGE_STATE_H
#define LP_COLLECT_MERGE_STATE_H

#include "cli/collect/queue/suspects.h"
#include "src/record/writer.h"

/* Nearer to a resume than this, a reading of another state may simply have come before it. */
#define LP_SETTLED (LP_MS / 10)

struct lp_merged_image {
    struct lp_image *image;
    struct lp_map coroutines; /* a lua_State's address to its handle */
    struct lp_map states;     /* a global state's key to the handle of one of its coroutines */
    struct lp_map censuses;   /* the keys of those that are closing, and have listed them */
    struct lp_map vms;        /* a global state's key to its own handle */
    struct lp_map parked;     /* a parked fiber's innermost state to its outermost coroutine */
    struct lp_image_blocks *blocks; /* NULL until one is sampled */
    uint64_t coroutine_count;
    uint64_t game_frame_mark;   /* the time of the last plus 1 */
    uint32_t game_frame_thread; /* that made it */
};

struct lp_merged_thread {
    struct lp_lane *lane;
    struct lp_merged_image *image; /* NULL while it has none */
    uint64_t coroutine_count;      /* of the image before */
    uint32_t handle;
    uint32_t vm_key;              /* of the state that it ran last outside coroutines */
    uint32_t last_coroutine;      /* the one that it ran last */
    struct lp_readings *readings; /* NULL until it has captures */
    enum lp_cpu cpu;
    char name[17];       /* as the kernel has it */
    bool hides_switches; /* of C stacks, so no coroutine is known to hold it */
    bool is_named;       /* by the program, which outranks the kernel */
};

/* A coroutine that has a handle. Those of one global state form a list. */
struct lp_known_coroutine {
    uint64_t address;
    uint32_t global, previous, next;
    uint32_t parked_inner; /* the one that it had resumed when its fiber was parked */
    bool exists;           /* the census has listed it */
    bool is_unhooked;      /* it was found by an attachment, and no hook has seen it since */
};

struct lp_known_vm {
    uint8_t naming; /* enum lp_vm_naming */
    uint8_t tries;  /* to name it by a stack */
};

struct lp_open_zone {
    uint64_t stamp;        /* short */
    uint32_t stack, guard; /* where it began, and the frame there that a pcall called; or 0 */
    uint32_t too_deep;     /* zones within it that are not recorded */
    uint8_t kind, samples_outside;
};

struct lp_merge {
    struct lp_suspects suspects;
    struct lp_sink facts;
    struct lp_lanes *lanes;
    struct lp_recorder *recorder;
    const struct lp_model *model;
    bool is_from_start; /* of the program */
    uint64_t late;      /* events, not yet recorded */
    LP_ARRAY(struct lp_merged_image *) images;
    LP_ARRAY(struct lp_known_coroutine) coroutines; /* by handle */
    LP_ARRAY(uint32_t) free_coroutines, free_threads, free_vms;
    LP_ARRAY(struct lp_known_vm) vms;    /* by handle */
    struct lp_merged_failures *failures; /* NULL until the first */
    uint32_t thread_count;
    struct lp_map callers; /* a body and a function to the last stack that was read up to it */
    LP_ARRAY(struct lp_open_zone) zones; /* by the model's number */
    struct lp_blocks *blocks;            /* NULL until one is sampled */
};

/* items.def names one for each kind of item. */
typedef void lp_item_taker(struct lp_merge *merge, struct lp_merged_thread *thread,
                           const struct lp_item *item);

/* Records an event of a thread, at an item's time. */
static inline void lp_merge_put(struct lp_merge *merge, const struct lp_merged_thread *thread,
                                const struct lp_item *item, struct lp_event event) {
    event.time = item->time;
    event.thread = thread->handle;
    lp_recorder_put(merge->recorder, &event);
}

/* The coroutine that is running on the thread, or 0. */
static inline uint32_t lp_merge_top(const struct lp_merge *merge,
                                    const struct lp_merged_thread *thread) {
    return merge->model->threads.items[thread->handle].top;
}

static inline struct lp_merged_image *lp_merged_image_with(const struct lp_merge *merge,
                                                           uint64_t token) {
    for (size_t i = merge->images.count; i--;)
        if (merge->images.items[i]->image->token == token) return merge->images.items[i];
    return NULL;
}

#endif
