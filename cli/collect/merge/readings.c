#include "cli/collect/merge/readings.h"

#include "src/model/samples.h"
#include "src/model/vms.h"
#include "src/wire/mix.h"

#define KEPT 256
#define MOST_AHEAD 32 /* readings beyond the present that are used */
#define RECENT 32     /* readings that a capture may explain */
#define DEEP_LOOKS 16 /* readings whose every frame is searched */

_Static_assert(LP_CALLERS_AHEAD <= LP_LAG / 2, "those readings are queued in time");

/* A ring. The counts only rise. */
struct lp_readings {
    size_t added, passed;
    size_t next_item; /* in the thread's queue */
    struct lp_kept_reading all[KEPT];
};

uint32_t lp_function_key(const struct lp_names *names, uint32_t id) {
    const struct lp_function *function = lp_function_of(names, id);
    if (function->origin >= LP_FROM_C) return id;
    uint64_t place = lp_mix(lp_pair(function->file, (uint32_t)function->defined), 0);
    return (uint32_t)(lp_mix(place, function->shape) >> 32) | LP_MAX_IDS;
}

static uint32_t key_of(const struct lp_names *names, uint32_t stack) {
    return lp_function_key(names, lp_frame_of(names, stack)->function);
}

static struct lp_kept_reading reading_of(const struct lp_names *names, const struct lp_item *item) {
    uint32_t at = item->stack;
    while (at && lp_function_of(names, lp_frame_of(names, at)->function)->origin >= LP_FROM_C)
        at = lp_frame_of(names, at)->caller;
    return (struct lp_kept_reading){item->time,
                                    item->address,
                                    item->stack,
                                    key_of(names, at),
                                    key_of(names, lp_stack_root(names, item->stack)),
                                    lp_frame_of(names, at)->line,
                                    .facts.bits = item->global,
                                    .flags = item->small};
}

static bool is_reading(const struct lp_item *item) {
    return item->kind == LP_ITEM_READING && item->stack;
}

static struct lp_readings *readings_of(struct lp_merged_thread *thread) {
    if (!thread->readings) thread->readings = lp_alloc(sizeof *thread->readings);
    return thread->readings;
}

/* Takes in the readings that are queued up to `until`. */
static struct lp_readings *readings_until(const struct lp_search *search, uint64_t until) {
    const struct lp_queue *queue = &search->thread->lane->queues[LP_QUEUE_OBSERVED];
    struct lp_readings *readings = readings_of(search->thread);
    readings->next_item = LP_MAX(readings->next_item, queue->head);
    for (; readings->next_item < queue->tail && readings->added < readings->passed + MOST_AHEAD;
         readings->next_item++) {
        const struct lp_item *item = lp_queue_at(queue, readings->next_item);
        if (item->time > until) break;
        if (is_reading(item))
            readings->all[readings->added++ % KEPT] = reading_of(search->merge->lanes->names, item);
    }
    return readings;
}

/* Stands for a coroutine's body. States with different names do different work in one body. */
static uint32_t body_of(const struct lp_merge *merge, uint32_t coroutine) {
    if (!coroutine) return 0;
    const struct lp_coroutine *own = &merge->model->coroutines.items[coroutine];
    const struct lp_vm *vm = lp_vm_at(merge->model, own->vm);
    return vm && vm->has_sibling ? (uint32_t)lp_hash_text(own->body, vm->name) | LP_MAX_IDS
                                 : own->body;
}

void lp_readings_pass(const struct lp_search *search, const struct lp_item *item, uint32_t payer) {
    struct lp_readings *readings = readings_of(search->thread);
    const struct lp_names *names = search->merge->lanes->names;
    if (readings->added == readings->passed)
        readings->all[readings->added++ % KEPT] = reading_of(names, item);
    struct lp_kept_reading *reading = &readings->all[readings->passed++ % KEPT];
    reading->body = body_of(search->merge, payer);
    for (uint32_t at = reading->stack; at; at = lp_frame_of(names, at)->caller) {
        uint64_t key = lp_pair(reading->body, key_of(names, at));
        if (lp_map_get(&search->merge->callers, key) == at) break;
        lp_map_put(&search->merge->callers, key, at);
    }
}

/* A walk through the readings of one body, from the nearest in time outwards. */
struct outwards {
    const struct lp_search *search;
    struct lp_readings *readings;
    uint32_t body;
    size_t before, after;
};

static struct outwards walk_outwards(const struct lp_search *search) {
    struct lp_readings *readings = readings_until(search, search->time + LP_CALLERS_AHEAD);
    return (struct outwards){search, readings,
                             body_of(search->merge, lp_merge_top(search->merge, search->thread)),
                             readings->passed, readings->passed};
}

/* A later reading may be of a coroutine that has not begun yet. */
static bool belongs(const struct outwards *walk, size_t number) {
    const struct lp_kept_reading *reading = &walk->readings->all[number % KEPT];
    const struct lp_merge *merge = walk->search->merge;
    const struct lp_merged_image *image = walk->search->thread->image;
    if (number < walk->readings->passed) return reading->body == walk->body;
    uint32_t own = image ? lp_map_get(&image->coroutines, reading->state) : 0;
    if (own || !walk->body) return body_of(merge, own) == walk->body;
    uint32_t top = lp_merge_top(merge, walk->search->thread);
    return reading->root == key_of(merge->lanes->names, merge->model->coroutines.items[top].body);
}

static struct lp_kept_reading *next_nearest(struct outwards *walk) {
    struct lp_kept_reading *all = walk->readings->all;
    size_t added = walk->readings->added, oldest = added - LP_MIN(added, KEPT);
    while (walk->before > oldest || walk->after < added) {
        bool goes_back = walk->after == added ||
                         (walk->before > oldest &&
                          all[(walk->before - 1) % KEPT].time + all[walk->after % KEPT].time >
                              2 * walk->search->time);
        size_t number = goes_back ? --walk->before : walk->after++;
        if (belongs(walk, number)) return &all[number % KEPT];
    }
    return NULL;
}

/* The end of a stack, as a tip gives it. A function or a line of 0 is any. */
struct ending {
    uint32_t function;
    int32_t line;
    uint16_t callee;
    bool lacks_lua, takes_any_callee;
};

static struct ending ending_of(const struct lp_names *names, const struct lp_tip *tip) {
    return (struct ending){key_of(names, tip->frames), lp_frame_of(names, tip->frames)->line,
                           tip->callee, tip->kind == LP_TIP_IN_HOST};
}

static bool ends_in(const struct lp_kept_reading *reading, const struct ending *ending) {
    uint16_t callee = reading->facts.callee;
    if (!ending->callee) return !callee && reading->function == ending->function;
    bool may_be_hidden = callee && (ending->takes_any_callee || !reading->facts.has_a_frame);
    if (ending->callee == LP_SOME_C_FUNCTION ? !may_be_hidden : callee != ending->callee)
        return false;
    if (!reading->function) return !ending->function || reading->body;
    if (!ending->function) return !ending->lacks_lua;
    return reading->function == ending->function &&
           (!ending->line || reading->line == ending->line);
}

static size_t first_recent(const struct lp_readings *readings) {
    return readings->passed - LP_MIN(readings->passed, RECENT);
}

static bool is_left_over(const struct lp_kept_reading *reading) {
    return !reading->is_explained && !reading->has_stood_in;
}

/* One that is in a call was most likely in the kernel, which no capture of its tip explains. */
static void explain_one(const struct outwards *walk, const struct ending *ending) {
    for (size_t number = first_recent(walk->readings); number < walk->readings->added; number++) {
        struct lp_kept_reading *reading = &walk->readings->all[number % KEPT];
        if (!is_left_over(reading) || reading->facts.call || !ends_in(reading, ending) ||
            !belongs(walk, number))
            continue;
        reading->is_explained = true;
        return;
    }
}

static const struct lp_kept_reading *nearest_with(const struct lp_search *search,
                                                  struct ending ending) {
    struct outwards walk = walk_outwards(search);
    const struct lp_kept_reading *reading;
    explain_one(&walk, &ending);
    while ((reading = next_nearest(&walk)) && !ends_in(reading, &ending)) {
    }
    return reading;
}

const struct lp_kept_reading *lp_reading_like(const struct lp_search *search,
                                              const struct lp_tip *tip) {
    return nearest_with(search, ending_of(search->merge->lanes->names, tip));
}

const struct lp_kept_reading *lp_reading_in_callee(const struct lp_search *search,
                                                   const struct lp_tip *tip) {
    struct ending ending = ending_of(search->merge->lanes->names, tip);
    ending.takes_any_callee = true;
    return ending.function && tip->callee == LP_SOME_C_FUNCTION ? nearest_with(search, ending)
                                                                : NULL;
}

uint32_t lp_reading_through(const struct lp_search *search, uint32_t id) {
    const struct lp_names *names = search->merge->lanes->names;
    struct outwards walk = walk_outwards(search);
    uint32_t function = lp_function_key(names, id);
    const struct lp_kept_reading *reading;
    for (int looks = 0; looks < DEEP_LOOKS && (reading = next_nearest(&walk)); looks++)
        for (uint32_t at = reading->stack; at; at = lp_frame_of(names, at)->caller)
            if (key_of(names, at) == function) return at;
    return lp_map_get(&search->merge->callers, lp_pair(walk.body, function));
}

static bool is_same_place(const struct lp_kept_reading *a, const struct lp_kept_reading *b) {
    return a->function == b->function && a->facts.callee == b->facts.callee &&
           a->facts.call == b->facts.call;
}

/* How well a reading's place suits time in the kernel. Lua code gets there only by a page fault. */
static size_t kernel_affinity(const struct lp_kept_reading *reading) {
    return reading->facts.call ? RECENT : reading->facts.callee || !reading->function ? 2 : 1;
}

/* Whether its place has lately been read several times, and hardly ever captured. */
static bool escapes_captures(const struct lp_readings *readings,
                             const struct lp_kept_reading *reading) {
    size_t read = 0, captured = 0;
    for (size_t number = readings->added - LP_MIN(readings->added, KEPT / 2);
         number < readings->passed; number++) {
        const struct lp_kept_reading *other = &readings->all[number % KEPT];
        read += is_same_place(reading, other);
        captured += is_same_place(reading, other) && other->is_explained;
    }
    return read > 3 * captured + 2;
}

/* A trace runs neither the interpreter nor a C function of Lua's. An unfair reading is most likely
 * in a system call, so it suits only time in the kernel. */
static bool suits(const struct lp_kept_reading *reading, const struct lp_tip *tip) {
    if (tip->is_in_trace && !tip->callee)
        return !reading->facts.callee && !(reading->flags & LP_SAMPLE_INTERPRETED);
    return tip->kind == LP_TIP_MISSED || !reading->facts.is_unfair || !reading->facts.callee;
}

/* If none that is recent suits, it is the nearest of all. */
static struct lp_kept_reading *nearest_suitable(struct outwards *walk, const struct lp_tip *tip) {
    struct lp_kept_reading *reading, *nearest = NULL;
    while ((reading = next_nearest(walk)) && reading->time + LP_LAG >= walk->search->time) {
        if (suits(reading, tip)) return reading;
        if (!nearest) nearest = reading;
    }
    return nearest;
}

/* Places that escape the captures take turns, or the largest would get the time of all. */
const struct lp_kept_reading *lp_reading_left_over(const struct lp_search *search,
                                                   const struct lp_tip *tip) {
    bool in_kernel = tip->kind == LP_TIP_MISSED;
    struct outwards walk = walk_outwards(search);
    struct lp_kept_reading *left[RECENT], *best = NULL;
    size_t count = 0, most = 0;
    for (size_t number = first_recent(walk.readings); number < walk.readings->passed; number++) {
        struct lp_kept_reading *reading = &walk.readings->all[number % KEPT];
        if (is_left_over(reading) && suits(reading, tip) && reading->time + LP_LAG > search->time &&
            belongs(&walk, number))
            left[count++] = reading;
    }
    for (size_t i = count; i--;) {
        if (!in_kernel && escapes_captures(walk.readings, left[i])) {
            best = left[i];
            break;
        }
        size_t weight = 0;
        for (size_t j = 0; j <= i; j++) weight += is_same_place(left[i], left[j]);
        weight *= in_kernel ? kernel_affinity(left[i]) : 1;
        if (weight <= most) continue;
        most = weight;
        best = left[i];
    }
    if (!best) best = nearest_suitable(&walk, tip);
    if (best) best->has_stood_in = true;
    return best;
}
