/* unreachable.c: a program that runs can move a coroutine from a table that a walk has not come to
 * into one that it has passed. So unless the process has used no CPU meanwhile, a coroutine counts
 * as unreachable only if two walks miss it, and a walk only if it could read every object.
 */
#include "cli/inspect/unreachable.h"

#include <time.h>

#include "cli/inspect/heaps.h"
#include "cli/process/procfs.h"

#define MAX_WALKS 4
#define WALKS_WHILE_BUSY 2

struct parting {
    struct lp_inspection *inspection;
    LP_ARRAY(uint64_t) sought; /* of one Lua state: those that no walk has reached */
    struct lp_map unreachable; /* by address */
};

/* 0 if it is unknown. */
static uint64_t cpu_time(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time)) return 0;
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The CPU time of a thread that runs is only brought up to date at each tick. */
static bool has_running_thread(pid_t pid) {
    struct lp_task_status status;
    bool runs = false;
    pid_t *tids = lp_list_threads(pid);
    for (const pid_t *tid = tids; *tid && !runs; tid++)
        runs = lp_task_status(pid, *tid, &status) && status.state == 'R';
    free(tids);
    return runs;
}

/* Returns how many walks this one is worth. */
static unsigned seek(struct parting *parting, const struct lp_found_state *main) {
    struct lp_inspection *inspection = parting->inspection;
    struct lp_heap_walk walk = {0};
    struct lp_found_heap heap;
    uint64_t cpu = cpu_time(inspection->pid);
    lp_pages_forget(&inspection->pages);
    if (!lp_found_heap_open(&heap, inspection, main)) return 0;
    lp_heap_walk_seek(&walk, &heap.lua, parting->sought.items, parting->sought.count);
    size_t kept = 0;
    LP_EACH (thread, parting->sought)
        if (!lp_heap_walk_has_reached(&walk, *thread)) parting->sought.items[kept++] = *thread;
    parting->sought.count = kept;
    lp_heap_walk_end(&walk);
    if (walk.totals.torn) return 0;
    if (has_running_thread(inspection->pid) || !cpu || cpu != cpu_time(inspection->pid)) return 1;
    return walk.totals.gone ? 0 : WALKS_WHILE_BUSY;
}

static bool is_listed(const struct lp_found_state *state) {
    return !state->is_main && (state->status != LP_FOUND_IDLE || state->body);
}

/* The states from `main` to `end` share a global state. */
static bool examine_global(struct parting *parting, const struct lp_found_state *main,
                           const struct lp_found_state *end) {
    unsigned worth = 0;
    parting->sought.count = 0;
    for (const struct lp_found_state *state = main; state < end; state++)
        if (is_listed(state)) *LP_APPEND(parting->sought) = state->address;
    for (int walks = 0; parting->sought.count && worth < WALKS_WHILE_BUSY; walks++) {
        if (walks == MAX_WALKS) return false;
        worth += seek(parting, main);
    }
    LP_EACH (thread, parting->sought) lp_map_put(&parting->unreachable, *thread, 1);
    return true;
}

bool lp_groups_set_apart(struct lp_groups *groups, struct lp_groups *apart,
                         struct lp_inspection *inspection) {
    struct parting parting = {inspection};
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
    free(parting.sought.items);
    lp_map_free(&parting.unreachable);
    return is_sure;
}
