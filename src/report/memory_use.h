/* memory_use.h: adds up allocations and the collector's time, by stack and in all. */
#ifndef LP_REPORT_MEMORY_USE_H
#define LP_REPORT_MEMORY_USE_H

#include "src/model/model.h"
#include "src/report/lens.h"

/* Below so many samples, a figure's error is over about a sixth of it. */
#define LP_FEW_MEMORY_SAMPLES 30

enum lp_memory_cost { LP_NO_MEMORY_COST, LP_COLLECTING, LP_ALLOCATING, LP_KEEPING };

struct lp_allocated {
    uint64_t bytes, samples;
    uint64_t sampled_bytes; /* the part of `bytes` that is an estimate */
};

static inline void lp_allocated_add(struct lp_allocated *sum, struct lp_allocated more) {
    sum->bytes += more.bytes;
    sum->samples += more.samples;
    sum->sampled_bytes += more.sampled_bytes;
}

static inline bool lp_rests_on_few(struct lp_allocated allocated) {
    return allocated.samples < LP_FEW_MEMORY_SAMPLES &&
           2 * allocated.sampled_bytes > allocated.bytes;
}

/* Of one that went to an observer's `weight`. */
struct lp_allocated lp_allocated_in(const struct lp_sample *sample);

struct lp_stack_memory {
    struct lp_allocated allocated;
    uint64_t gc_ns; /* that it set off */
};

/* What one line of the user's allocated, with the library code that it called. */
struct lp_allocator {
    uint32_t stack; /* the one that allocated most; its lead frame is the line */
    struct lp_allocated allocated;
    uint64_t busy_bytes; /* in processes that spend much on their collector */
};

struct lp_allocators {
    struct lp_allocator *items; /* for the caller to free */
    size_t count, capacity;
};

struct lp_memory_use {
    struct lp_observer observer;
    LP_ARRAY(struct lp_stack_memory) stacks; /* by stack */
    struct lp_allocated allocated;
    uint64_t gc_ns, cycles;
    struct lp_pause longest;
    uint64_t peak_heap;                /* the largest size at which any one heap was seen */
    uint64_t major_floor, minor_floor; /* the same, just after such a collection */
};

void lp_memory_use_init(struct lp_memory_use *use, struct lp_model *model);

/* Forgets all so far. */
void lp_memory_use_restart(struct lp_memory_use *use);

void lp_memory_use_free(struct lp_memory_use *use);

/* The most that a collection left in one heap; 0 if none ran. */
static inline uint64_t lp_live_heap(const struct lp_memory_use *use) {
    return use->major_floor ? use->major_floor : use->minor_floor;
}

static inline uint64_t lp_live_bytes(const struct lp_model *model, uint32_t stack) {
    return stack < model->live.count ? model->live.items[stack] : 0;
}

/* Equal for two stacks whose lead frames are on one line. */
uint64_t lp_lead_line(struct lp_lens *lens, uint32_t stack);

/* The most bytes first. */
struct lp_allocators lp_rank_allocators(const struct lp_memory_use *use, struct lp_lens *lens);

void lp_allocators_sort(struct lp_allocators *allocators);

/* Why the figures of that cost are missing or too low, as a sentence; NULL if they are sound. */
const char *lp_memory_doubt(const struct lp_run *run, enum lp_memory_cost cost);

#endif
