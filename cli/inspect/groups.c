#include "cli/inspect/groups.h"

#include "src/lua/thread.h"

struct grouping {
    struct lp_groups *groups;
    const struct lp_inspection *inspection;
    struct lp_map places; /* a group's key to its place plus 1 */
};

static uint64_t key_of(const struct lp_group *group) {
    uint32_t kind = (uint32_t)group->state << 2 | (uint32_t)group->is_main << 1 | group->started;
    uint64_t key = lp_mix(0, lp_pair(group->stack, kind));
    return group->wait ? lp_hash_text(lp_mix(key, group->wait->call), group->wait->target) : key;
}

static void add_thread(struct lp_group *group, const struct lp_found_thread *thread) {
    LP_EACH (known, group->threads)
        if (known->tid == thread->tid) return;
    *LP_APPEND(group->threads) = *thread;
}

static void add_name(struct lp_group *group, uint32_t name) {
    size_t at = 0;
    while (at < LP_GROUP_NAMES && group->names[at] && group->names[at] != name) at++;
    if (at < LP_GROUP_NAMES)
        group->names[at] = name;
    else
        group->has_more_names = true;
}

static void add(struct grouping *grouping, const struct lp_found_state *state, enum lp_state as,
                const struct lp_found_thread *thread) {
    struct lp_groups *groups = grouping->groups;
    bool started = state->status != LP_FOUND_IDLE;
    struct lp_group one = {as,
                           started ? state->stack : state->body,
                           (uint32_t)groups->all.count,
                           .is_main = state->is_main,
                           .started = started,
                           .wait = lp_state_is_asleep(as) ? thread : NULL};
    uint64_t key = key_of(&one);
    uint32_t place = lp_map_get(&grouping->places, key);
    if (!place) {
        *LP_APPEND(groups->all) = one;
        lp_map_put(&grouping->places, key, place = (uint32_t)groups->all.count);
    }
    struct lp_group *group = &groups->all.items[place - 1];
    group->count++;
    group->estimated |= state->estimated;
    groups->coroutines += !state->is_main;
    if (state->name) add_name(group, state->name);
    if (thread && thread->tid) add_thread(group, thread);
}

static int by_c_frame(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_found_state *)b)->c_frame,
                         ((const struct lp_found_state *)a)->c_frame);
}

/* The threads are looked at after the stacks. One that has moved in between was running. */
static enum lp_state state_of_innermost(const struct lp_inspection *inspection,
                                        const struct lp_found_state *state,
                                        const struct lp_found_thread *thread) {
    const struct lp_lua_layout *layout = &inspection->runtimes.items[state->runtime].layout;
    struct lp_memory *memory = &inspection->remote->memory;
    lp_remote_look(inspection->remote, inspection->reader, NULL);
    if (!lp_lua_is_active(layout, memory, state->address) ||
        lp_peek(memory, state->address + layout->state[LP_L_CALL], 8) != state->call)
        return LP_ON_CPU;
    return thread ? thread->state : LP_SUSPENDED;
}

/* `inner` is the active state of the same global state with the next lower C frame, or NULL. A
 * state in no protected call has no C frame, and is outside all the others. */
static void add_active(struct grouping *grouping, const struct lp_found_state *state,
                       const struct lp_found_state *inner) {
    if (lp_is_switched_away(&grouping->groups->threads, state)) {
        add(grouping, state, LP_SUSPENDED, NULL);
        return;
    }
    bool resumes =
        inner && (!state->c_frame || lp_are_on_one_stack(&grouping->groups->threads, inner, state));
    const struct lp_found_thread *thread =
        lp_thread_of(&grouping->groups->threads, resumes ? inner : state);
    add(grouping, state,
        resumes ? LP_RESUMING : state_of_innermost(grouping->inspection, state, thread), thread);
}

static enum lp_state resting_state(const struct lp_found_state *state) {
    return state->status == LP_FOUND_FAILED ? LP_FAILED : LP_SUSPENDED;
}

/* The states from `first` to `end` share a global state. */
static void add_global(struct grouping *grouping, const struct lp_found_state *first,
                       const struct lp_found_state *end) {
    LP_ARRAY(struct lp_found_state) active = {0};
    for (const struct lp_found_state *state = first; state < end; state++)
        if (state->status == LP_FOUND_ACTIVE)
            *LP_APPEND(active) = *state;
        else if (state->status != LP_FOUND_IDLE || state->body)
            add(grouping, state, resting_state(state), NULL);
    LP_SORT(active, by_c_frame);
    LP_EACH (state, active) {
        const struct lp_found_state *inner = !state->c_frame ? active.items + active.count - 1
                                             : state > active.items ? state - 1
                                                                    : state;
        add_active(grouping, state, inner != state && inner->c_frame ? inner : NULL);
    }
    free(active.items);
}

static int by_size(const void *first, const void *second) {
    const struct lp_group *a = first, *b = second;
    if (a->count != b->count) return LP_DESCENDING(a->count, b->count);
    if (a->state != b->state) return LP_DESCENDING(b->state, a->state);
    return LP_DESCENDING(b->order, a->order);
}

void lp_groups_make(struct lp_groups *groups, const struct lp_inspection *inspection) {
    struct grouping grouping = {groups, inspection};
    const struct lp_found_state *first = inspection->states.items;
    *groups = (struct lp_groups){0};
    lp_threads_read(&groups->threads, inspection);
    LP_EACH (state, inspection->states) {
        bool is_last = state == inspection->states.items + inspection->states.count - 1;
        if (!is_last && !state[1].is_main) continue;
        add_global(&grouping, first, state + 1);
        first = state + 1;
    }
    LP_SORT(groups->all, by_size);
    lp_map_free(&grouping.places);
}

void lp_groups_move(struct lp_groups *from, struct lp_groups *to,
                    const struct lp_inspection *inspection, const struct lp_map *chosen) {
    struct grouping grouping = {to, inspection};
    size_t kept = 0;
    *to = (struct lp_groups){0};
    LP_EACH (state, inspection->states)
        if (state->status != LP_FOUND_ACTIVE && lp_map_get(chosen, state->address))
            add(&grouping, state, resting_state(state), NULL);
    LP_EACH (group, from->all) {
        uint32_t place = lp_map_get(&grouping.places, key_of(group));
        if (place) group->count -= to->all.items[place - 1].count;
        if (group->count) from->all.items[kept++] = *group;
    }
    from->all.count = kept;
    from->coroutines -= to->coroutines;
    LP_SORT(from->all, by_size);
    LP_SORT(to->all, by_size);
    lp_map_free(&grouping.places);
}

void lp_groups_free(struct lp_groups *groups) {
    LP_EACH (group, groups->all) free(group->threads.items);
    free(groups->all.items);
    free(groups->threads.all.items);
}
