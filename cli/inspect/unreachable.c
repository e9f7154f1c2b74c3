/* unreachable.c: a program that runs can move a coroutine from a table that a walk has not come to
 * into one that it has passed. So one walk is proof only if the process used no CPU meanwhile.
 * Otherwise several in a row must miss the same coroutines, and more once one has been seen to
 * move.
 */
#include "cli/inspect/unreachable.h"

#include "cli/inspect/heaps.h"
#include "cli/process/procfs.h"
#include "src/lua/thread.h"
#include "src/wire/stamp.h"

#define LEAST_AGREEING 2
#define LEAST_AFTER_A_MOVE 6
#define MOST_AGREEING 16
#define CHEAP (100 * LP_MS) /* until then, more walks than the least are worth their time */
#define PATIENCE (1000 * LP_MS)
#define MOST_WALKS 64

enum walk_worth { WORTHLESS, EVIDENCE, PROOF };

struct parting {
    struct lp_inspection *inspection;
    uint64_t began;
    uint64_t cpu; /* of the process, before any of the pages were copied */
    LP_ARRAY(const struct lp_found_state *) missed; /* by all walks of one Lua state so far */
    struct lp_map unreachable;                      /* by address */
};

uint64_t lp_process_cpu_time(pid_t pid) {
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) ? 0 : lp_clock_ns(clock);
}

/* The CPU time of a thread that runs is only brought up to date at each tick. */
static bool has_rested(pid_t pid, uint64_t cpu_before) {
    struct lp_task_status status;
    bool runs = false;
    pid_t *tids = lp_list_threads(pid);
    for (const pid_t *tid = tids; *tid && !runs; tid++)
        runs = lp_task_status(pid, *tid, &status) && status.state == 'R';
    free(tids);
    return !runs && cpu_before && lp_process_cpu_time(pid) == cpu_before;
}

/* A coroutine that has ended since it was listed was in use then. */
static bool is_as_listed(struct lp_inspection *inspection, const struct lp_found_state *state) {
    const struct lp_lua_layout *layout = &inspection->runtimes.items[state->runtime].layout;
    struct lp_memory *memory = &inspection->pages.memory;
    uint64_t status = lp_peek(memory, state->address + layout->state[LP_L_STATUS], 1);
    if (state->status != LP_FOUND_IDLE)
        return state->status == LP_FOUND_FAILED || status == LP_LUA_YIELD;
    return !status && lp_lua_pending_body(layout, memory, state->address).kind != LP_FRAME_BAD;
}

static void forget_the_changed(struct parting *parting) {
    size_t kept = 0;
    LP_EACH (state, parting->missed)
        if (is_as_listed(parting->inspection, *state)) parting->missed.items[kept++] = *state;
    parting->missed.count = kept;
}

static bool is_in_call(const struct lp_found_state *state) {
    return state->status == LP_FOUND_ACTIVE || state->is_on_fiber;
}

/* Forgets those that the walk reaches. Coroutines that run hold others, so it is told of all. */
static struct lp_heap_totals seek(struct parting *parting, struct lp_lua_heap *heap,
                                  const struct lp_found_state *main,
                                  const struct lp_found_state *end) {
    struct lp_heap_walk walk = {0};
    LP_ARRAY(uint64_t) threads = {0};
    size_t kept = 0;
    LP_EACH (state, parting->missed) *LP_APPEND(threads) = (*state)->address;
    for (const struct lp_found_state *state = main; state < end; state++)
        if (is_in_call(state)) *LP_APPEND(threads) = state->address;
    lp_heap_walk_seek(&walk, heap, threads.items, threads.count);
    LP_EACH (state, parting->missed)
        if (!lp_heap_walk_has_reached(&walk, (*state)->address))
            parting->missed.items[kept++] = *state;
    parting->missed.count = kept;
    lp_heap_walk_end(&walk);
    free(threads.items);
    return walk.totals;
}

static enum walk_worth walk_once(struct parting *parting, const struct lp_found_state *main,
                                 const struct lp_found_state *end) {
    struct lp_inspection *inspection = parting->inspection;
    struct lp_found_heap heap;
    if (!lp_found_heap_open(&heap, inspection, main)) return WORTHLESS;
    struct lp_heap_totals totals = seek(parting, &heap.lua, main, end);
    if (totals.torn) return WORTHLESS;
    if (!parting->missed.count || !has_rested(inspection->pid, parting->cpu)) return EVIDENCE;
    return totals.gone ? WORTHLESS : PROOF;
}

/* Returns whether those that are still missed are unreachable. */
static bool walk_until_sure(struct parting *parting, const struct lp_found_state *main,
                            const struct lp_found_state *end) {
    unsigned agreeing = 0, least = LEAST_AGREEING;
    for (unsigned walks = 1; parting->missed.count; walks++) {
        size_t before = parting->missed.count;
        enum walk_worth worth = walk_once(parting, main, end);
        if (walks > 1 && parting->missed.count < before) {
            agreeing = 0;
            least = LEAST_AFTER_A_MOVE;
        }
        agreeing += worth == EVIDENCE;
        if (worth == PROOF || !parting->missed.count) break;
        parting->cpu = lp_process_cpu_time(parting->inspection->pid);
        lp_pages_forget(&parting->inspection->pages);
        forget_the_changed(parting);
        uint64_t spent = lp_monotonic() - parting->began;
        if (agreeing >= (spent < CHEAP ? MOST_AGREEING : least)) break;
        if (walks == MOST_WALKS || (walks >= LEAST_AGREEING && spent > PATIENCE))
            return !parting->missed.count;
    }
    return true;
}

/* The states from `main` to `end` share a global state. */
static bool examine_global(struct parting *parting, const struct lp_found_state *main,
                           const struct lp_found_state *end) {
    parting->missed.count = 0;
    for (const struct lp_found_state *state = main + 1; state < end; state++)
        if (!is_in_call(state) && (state->status != LP_FOUND_IDLE || state->body))
            *LP_APPEND(parting->missed) = state;
    if (!walk_until_sure(parting, main, end)) return false;
    LP_EACH (state, parting->missed) lp_map_put(&parting->unreachable, (*state)->address, 1);
    return true;
}

bool lp_groups_set_apart(struct lp_groups *groups, struct lp_groups *apart,
                         struct lp_inspection *inspection, uint64_t cpu) {
    struct parting parting = {inspection, lp_monotonic(), cpu};
    const struct lp_found_state *main = inspection->states.items;
    bool is_sure = true;
    LP_EACH (state, inspection->states) {
        bool is_last = state == inspection->states.items + inspection->states.count - 1;
        if (!is_last && !state[1].is_main) continue;
        is_sure &= examine_global(&parting, main, state + 1);
        main = state + 1;
    }
    lp_pages_release(&inspection->pages);
    lp_groups_move(groups, apart, inspection, &parting.unreachable);
    free(parting.missed.items);
    lp_map_free(&parting.unreachable);
    return is_sure;
}
