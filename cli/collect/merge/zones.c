#include "cli/collect/merge/zones.h"

#define LUAPROF_DISABLE
#include "api/luaprof.h"
#include "src/lua/walk.h"

#define KIND_BITS (LUAPROF_FAILED - 1)
#define SAMPLES_TO_TRUST 3 /* in a row, since one of LuaJIT's may lack a frame */

/* The coroutine that is running on a thread, or the thread itself. */
struct owner {
    struct lp_merge *merge;
    const struct lp_model *model;
    uint32_t thread, coroutine;
    uint64_t time;
};

static struct owner owner_on(struct lp_merge *merge, const struct lp_merged_thread *thread,
                             uint64_t time) {
    return (struct owner){merge, merge->model, thread->handle, lp_merge_top(merge, thread), time};
}

static uint32_t innermost(const struct owner *owner) {
    return owner->coroutine ? owner->model->coroutines.items[owner->coroutine].zone
                            : owner->model->threads.items[owner->thread].zone;
}

static uint32_t outer_of(const struct owner *owner, uint32_t zone) {
    return owner->model->zones.items[zone].outer;
}

static struct lp_open_zone *details(const struct owner *owner, uint32_t zone) {
    return LP_AT(owner->merge->zones, zone);
}

static void end_innermost(const struct owner *owner, enum lp_zone_ending ending) {
    lp_recorder_put(owner->merge->recorder,
                    &(struct lp_event){owner->time, LP_EVENT_ZONE_END, owner->thread,
                                       owner->coroutine, .value = ending});
}

static void end_through(const struct owner *owner, uint32_t zone, enum lp_zone_ending within,
                        enum lp_zone_ending ending) {
    while (innermost(owner) != zone) end_innermost(owner, within);
    end_innermost(owner, ending);
}

static bool is_protected_call(const struct lp_names *names, uint32_t stack) {
    const struct lp_function *function = lp_function_of(names, lp_frame_of(names, stack)->function);
    const char *name = lp_text_of(names, function->name);
    return function->origin == LP_FROM_C && strcmp(name + (name[0] == 'x'), "pcall") == 0;
}

/* A pcall of the API's own function, or of one that ends in it, is meant to return at once. */
static uint32_t guard_in(const struct lp_names *names, uint32_t stack) {
    if (lp_frame_of(names, stack)->depth > LP_INNER_FRAMES) return 0;
    for (uint32_t at = lp_frame_of(names, stack)->caller; at; at = lp_frame_of(names, at)->caller)
        if (is_protected_call(names, lp_frame_of(names, at)->caller)) return at;
    return 0;
}

/* A zone's end may be a tail call, but a beginning under another function is in another pcall. */
static bool is_outside(const struct lp_names *names, const struct lp_open_zone *zone,
                       uint32_t stack, bool begins) {
    const struct lp_frame *guard = lp_frame_of(names, zone->guard);
    uint32_t called = 0;
    if (!zone->guard || !stack || lp_frame_of(names, stack)->depth > LP_INNER_FRAMES) return false;
    for (; stack > guard->caller; stack = lp_frame_of(names, stack)->caller)
        called = lp_frame_of(names, stack)->function;
    return stack != guard->caller || (begins && called != guard->function);
}

/* `label` is that of a zone that begins at the stack, or 0. To be there again is to start over. */
static void end_failed(const struct owner *owner, uint32_t stack, uint32_t label) {
    const struct lp_names *names = owner->merge->lanes->names;
    uint32_t failed = 0;
    for (uint32_t at = innermost(owner); at && details(owner, at)->guard;
         at = outer_of(owner, at)) {
        const struct lp_open_zone *zone = details(owner, at);
        bool again = zone->stack == stack &&
                     lp_frame_of(names, owner->model->zones.items[at].path)->function == label;
        if (again || is_outside(names, zone, stack, label)) failed = at;
    }
    if (failed) end_through(owner, failed, LP_ZONE_FAILED, LP_ZONE_FAILED);
}

static void end_all_of(const struct owner *owner, unsigned kind) {
    uint32_t outermost = 0;
    for (uint32_t at = innermost(owner); at; at = outer_of(owner, at))
        if (details(owner, at)->kind == kind) outermost = at;
    if (outermost) end_through(owner, outermost, LP_ZONE_UNBALANCED, LP_ZONE_UNBALANCED);
}

/* A zone from C, or from deep in Lua, has no stack to go by, and fails with the one around it. */
static struct lp_open_zone describe(const struct owner *owner, const struct lp_item *item,
                                    uint32_t outer) {
    uint32_t guard = item->global ? guard_in(owner->merge->lanes->names, item->global) : 0;
    struct lp_open_zone zone = {item->address, guard ? item->global : 0, guard,
                                .kind = item->small & KIND_BITS};
    if (!guard && outer) zone.guard = details(owner, outer)->guard;
    return zone;
}

static void begin(const struct owner *owner, const struct lp_item *item) {
    struct lp_merge *merge = owner->merge;
    if (item->small & LUAPROF_ROOT) end_all_of(owner, item->small & KIND_BITS);
    uint32_t outer = innermost(owner), within = outer ? owner->model->zones.items[outer].path : 0;
    uint32_t label = item->stack ? item->stack : lp_label_of(&merge->lanes->labels, "");
    if (item->small & LUAPROF_RECURSIVE && outer &&
        lp_frame_of(merge->lanes->names, within)->function == label) {
        details(owner, outer)->too_deep++;
        return;
    }
    uint32_t path = lp_names_stack(merge->lanes->names, within, label, 0);
    if (path != within)
        lp_recorder_put(merge->recorder, &(struct lp_event){owner->time, LP_EVENT_ZONE,
                                                            owner->thread, owner->coroutine, path});
    if (innermost(owner) != outer) {
        *details(owner, innermost(owner)) = describe(owner, item, outer);
    } else if (outer) {
        details(owner, outer)->too_deep++;
        lp_warn_misuse(&merge->lanes->labels, LP_TOO_DEEP, label);
    }
}

/* The beginning may have come before the attach or the fork, or been lost. */
static bool may_lack_beginnings(const struct owner *owner, const struct lp_merged_image *image) {
    return !owner->merge->is_from_start || !image || image->image->parent_token ||
           owner->merge->lanes->lost || owner->model->run.lost;
}

static void end(const struct owner *owner, const struct lp_merged_thread *thread, unsigned kind,
                bool failed) {
    uint32_t zone = innermost(owner);
    if (zone && details(owner, zone)->too_deep) {
        details(owner, zone)->too_deep--;
        return;
    }
    while (zone && details(owner, zone)->kind != kind) zone = outer_of(owner, zone);
    if (zone)
        end_through(owner, zone, failed ? LP_ZONE_FAILED : LP_ZONE_UNBALANCED,
                    failed ? LP_ZONE_FAILED : LP_ZONE_CLOSED);
    else if ((kind == LUAPROF_PLAIN || kind == LUAPROF_SAMPLE) &&
             !may_lack_beginnings(owner, thread->image))
        lp_warn_misuse(&owner->merge->lanes->labels, LP_STRAY_END, 0);
}

/* The stack that comes with a zone's edge may show that an error has ended others. */
static struct owner owner_at_edge(struct lp_merge *merge, const struct lp_merged_thread *thread,
                                  const struct lp_item *item) {
    struct owner owner = owner_on(merge, thread, item->time);
    if (item->global) end_failed(&owner, item->global, item->stack);
    return owner;
}

void lp_take_zone(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    struct owner owner = owner_at_edge(merge, thread, item);
    begin(&owner, item);
}

void lp_take_zone_end(struct lp_merge *merge, struct lp_merged_thread *thread,
                      const struct lp_item *item) {
    struct owner owner = owner_at_edge(merge, thread, item);
    end(&owner, thread, item->small & KIND_BITS, item->small & LUAPROF_FAILED);
}

void lp_take_caught(struct lp_merge *merge, struct lp_merged_thread *thread,
                    const struct lp_item *item) {
    struct owner owner = owner_on(merge, thread, item->time);
    while (innermost(&owner) &&
           lp_short_stamp_follows(details(&owner, innermost(&owner))->stamp, item->address))
        end_innermost(&owner, LP_ZONE_FAILED);
}

void lp_zones_see(struct lp_merge *merge, struct lp_merged_thread *thread,
                  const struct lp_item *item) {
    struct owner owner = owner_on(merge, thread, item->time);
    uint32_t number = innermost(&owner);
    if (!number || !details(&owner, number)->guard || !item->stack || !thread->image ||
        lp_map_get(&thread->image->coroutines, item->address) != owner.coroutine)
        return;
    struct lp_open_zone *zone = details(&owner, number);
    if (item->kind == LP_ITEM_READING) {
        zone->samples_outside = is_outside(merge->lanes->names, zone, item->stack, false)
                                    ? zone->samples_outside + 1
                                    : 0;
        if (zone->samples_outside < SAMPLES_TO_TRUST) return;
    }
    end_failed(&owner, item->stack, 0);
}

void lp_zones_abandon(struct lp_merge *merge, struct lp_merged_thread *thread,
                      const struct lp_item *item) {
    struct owner owner = owner_on(merge, thread, item->time);
    owner.coroutine = 0;
    while (innermost(&owner)) end_innermost(&owner, LP_ZONE_OUTLIVED);
}
