#include "cli/collect/peek/found.h"

#include "src/lua/thread.h"

#define MAIN_INTERVAL (20 * LP_MS) /* between looks at a state whose leaving makes no event */
#define MAX_RESUME_DEPTH 200

/* It has left since the last look, which is as near as can be known. */
static void record_leaving(struct lp_peek *peek, struct lp_track *track,
                           const struct lp_lua_view *view) {
    struct lp_stack_reading frames;
    uint64_t status = lp_peek(view->memory, view->state + view->layout->state[LP_L_STATUS], 1);
    enum lp_item_kind how = status == LP_LUA_YIELD ? LP_ITEM_YIELD
                            : status               ? LP_ITEM_FAIL
                                                   : LP_ITEM_RETURN;
    uint32_t stack = 0;
    if (how == LP_ITEM_YIELD) {
        lp_stack_read(view, NULL, &frames);
        stack = lp_stack_describe(view, &frames);
    }
    lp_track_push(track, LP_QUEUE_FOUND,
                  (struct lp_item){peek->intake->now, view->state, LP_ITEM_FOUND_LEFT, how, stack});
}

/* With no hook to tell of resumes, they are followed from state to state. */
static uint64_t innermost_from(const struct lp_lua_view *view, uint64_t tagged) {
    uint64_t state = view->state;
    for (uint64_t depth = 0, inner;
         depth < MAX_RESUME_DEPTH && (inner = lp_lua_resumed_by(view->layout, view->memory, state));
         depth++)
        state = inner;
    return (tagged & ~LP_ADDRESS_MASK) | state;
}

uint64_t lp_found_state(struct lp_peek *peek, struct lp_track *track) {
    uint64_t found = 0, main = 0;
    if (track->found.count) lp_remote_look(&peek->remote, track->tid, NULL);
    for (size_t at = track->found.count; !found && at--;) {
        struct lp_found_link link = track->found.items[at];
        struct lp_lua_view view = lp_view_of(peek, track, link.tagged);
        bool hooked = track->image->runtimes[link.tagged >> LP_RUNTIME_SHIFT].is_hooked;
        if (lp_lua_is_active(view.layout, view.memory, view.state)) {
            found = hooked ? link.tagged : innermost_from(&view, link.tagged);
            if (!link.is_coroutine) main = link.tagged;
        } else if (hooked && at + 1 == track->found.count) {
            if (link.is_coroutine) record_leaving(peek, track, &view);
            track->found.count--;
        }
    }
    if (track->slot) track->slot->found_main = main;
    if (track->slot) track->slot->found_state = found;
    track->next_found_look = peek->intake->now + MAIN_INTERVAL;
    return found;
}

void lp_found_observe(struct lp_peek *peek, struct lp_track *track) {
    if (!track->found.count || track->image->is_outside) return;
    bool may_have_run =
        track->cpu != LP_CPU_ASLEEP || track->cpu_since + 2 * LP_TICK > peek->intake->now;
    if ((track->found.items[track->found.count - 1].is_coroutine && may_have_run) ||
        peek->intake->now >= track->next_found_look)
        lp_found_state(peek, track);
}
