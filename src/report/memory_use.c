#include "src/report/memory_use.h"

#include "src/report/annotations.h"

struct lp_allocated lp_allocated_in(const struct lp_sample *sample) {
    bool is_exact = sample->substance == LP_EXACT_BYTES;
    return (struct lp_allocated){sample->amount, 1, is_exact ? 0 : sample->amount};
}

/* A heap may hold a large block only between two looks at its size. */
static void on_weight(struct lp_observer *observer, const struct lp_thread *thread,
                      const struct lp_sample *sample) {
    struct lp_memory_use *use = (struct lp_memory_use *)observer;
    (void)thread;
    lp_allocated_add(&LP_AT(use->stacks, sample->stack)->allocated, lp_allocated_in(sample));
    lp_allocated_add(&use->allocated, lp_allocated_in(sample));
    if (sample->substance == LP_EXACT_BYTES)
        use->peak_heap = LP_MAX(use->peak_heap, sample->amount);
}

static void on_pause(struct lp_observer *observer, const struct lp_thread *thread,
                     const struct lp_coroutine *coroutine, const struct lp_pause *pause) {
    struct lp_memory_use *use = (struct lp_memory_use *)observer;
    (void)thread, (void)coroutine;
    LP_AT(use->stacks, pause->stack)->gc_ns += pause->cpu_ns;
    use->gc_ns += pause->cpu_ns;
    if (pause->longest_ns > use->longest.longest_ns) use->longest = *pause;
}

static void on_collection(struct lp_observer *observer, const struct lp_thread *thread,
                          const struct lp_collection *collection) {
    struct lp_memory_use *use = (struct lp_memory_use *)observer;
    uint64_t *floor = collection->is_major ? &use->major_floor : &use->minor_floor;
    (void)thread;
    use->cycles += collection->cycles;
    use->peak_heap = LP_MAX(use->peak_heap, collection->bytes);
    *floor = LP_MAX(*floor, collection->bytes);
}

static void on_counter(struct lp_observer *observer, const char *name, double value) {
    struct lp_memory_use *use = (struct lp_memory_use *)observer;
    if (value > (double)use->peak_heap && value < 0x1p62 && lp_counter_is_heap(name))
        use->peak_heap = (uint64_t)value;
}

void lp_memory_use_init(struct lp_memory_use *use, struct lp_model *model) {
    *use = (struct lp_memory_use){.observer = {.weight = on_weight,
                                               .pause = on_pause,
                                               .collection = on_collection,
                                               .counter = on_counter}};
    lp_model_observe(model, &use->observer);
}

void lp_memory_use_restart(struct lp_memory_use *use) {
    lp_memory_use_free(use);
    *use = (struct lp_memory_use){use->observer};
}

void lp_memory_use_free(struct lp_memory_use *use) {
    free(use->stacks.items);
}

uint64_t lp_lead_line(struct lp_lens *lens, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(lens->names, lp_lead_frame(lens, stack));
    return lp_pair(frame->function, (uint32_t)frame->line);
}

static int most_bytes_first(const void *left, const void *right) {
    const struct lp_allocator *a = left, *b = right;
    int order = LP_DESCENDING(a->allocated.bytes, b->allocated.bytes);
    return order ? order : LP_DESCENDING(b->stack, a->stack);
}

void lp_allocators_sort(struct lp_allocators *allocators) {
    LP_SORT(*allocators, most_bytes_first);
}

struct lp_allocators lp_rank_allocators(const struct lp_memory_use *use, struct lp_lens *lens) {
    struct lp_allocators lines = {0};
    struct lp_map numbers = {0};
    for (uint32_t stack = 0; stack < use->stacks.count; stack++) {
        struct lp_allocated allocated = use->stacks.items[stack].allocated;
        if (!allocated.bytes) continue;
        uint64_t key = lp_lead_line(lens, stack);
        if (!lp_map_get(&numbers, key)) {
            LP_APPEND(lines)->stack = stack;
            lp_map_put(&numbers, key, (uint32_t)lines.count);
        }
        struct lp_allocator *line = &lines.items[lp_map_get(&numbers, key) - 1];
        lp_allocated_add(&line->allocated, allocated);
        if (allocated.bytes > use->stacks.items[line->stack].allocated.bytes) line->stack = stack;
    }
    lp_map_free(&numbers);
    lp_allocators_sort(&lines);
    return lines;
}

static bool sees_all_lua(const struct lp_run *run) {
    LP_EACH (runtime, run->runtimes)
        if (runtime->route == LP_ROUTE_NONE) return false;
    return run->runtimes.count && !run->blind_spot;
}

const char *lp_memory_doubt(const struct lp_run *run, enum lp_memory_cost cost) {
    static const unsigned needs[] = {[LP_COLLECTING] = LP_MISSES_COLLECTOR,
                                     [LP_ALLOCATING] = LP_MISSES_ALLOCATIONS,
                                     [LP_KEEPING] = LP_MISSES_COLLECTOR | LP_MISSES_ALLOCATIONS |
                                                    LP_MISSES_FREES};
    unsigned gaps = run->memory_gaps & needs[cost];
    if (!cost) return NULL;
    if (!run->measures_memory) return "An earlier luaprof made the recording, and left out memory.";
    if (cost != LP_COLLECTING && !run->memory_rate)
        return "Allocations were not sampled, because of --memory-rate 0.";
    if (!sees_all_lua(run)) return "Some Lua was not hooked; 'luaprof doctor' tells why.";
    if (gaps & LP_MISSES_COLLECTOR) return "The collector of some Lua could not be followed.";
    if (gaps & LP_MISSES_ALLOCATIONS) return "The allocator of some Lua could not be hooked.";
    return gaps ? "There were too many sampled blocks to follow; raise --memory-rate." : NULL;
}
