/* collector.h: what a run of a Lua's garbage collector has done, and which allocator it uses. */
#ifndef LP_LUA_COLLECTOR_H
#define LP_LUA_COLLECTOR_H

#include "src/lua/global.h"
#include "src/lua/walk.h"

/* What lua_gc is asked for. These have one number in every Lua. */
enum { LP_GC_COLLECT = 2, LP_GC_COUNT = 3, LP_GC_COUNT_REST = 4 };

/* How to read the collector of one build. */
struct lp_collector_form {
    const struct lp_global_fields *fields; /* NULL if it is not understood */
    uint8_t white;                         /* the offset, which a host may have moved */
    uint8_t pause;                         /* the phase between two cycles */
    uint8_t generational_mode;             /* 0 if it has none */
};

struct lp_collector_form lp_collector_form_of(struct lp_lua_global global,
                                              struct lp_memory *memory);

/* The first three follow each other in the global state. */
struct lp_collector_state {
    uint8_t white, phase, mode;
    uint64_t major;
};

/* For a global state of this process. */
LP_INLINE struct lp_collector_state lp_collector_state_of(const struct lp_collector_form *form,
                                                          uint64_t global) {
    const uint8_t *bytes = (const uint8_t *)global + form->white;
    return (struct lp_collector_state){bytes[0], bytes[1], bytes[2],
                                       lp_peek(NULL, global + form->fields->major, 8)};
}

LP_INLINE bool lp_collector_is_generational(const struct lp_collector_form *form,
                                            struct lp_collector_state state) {
    return form->generational_mode && state.mode == form->generational_mode;
}

/* Each cycle flips the white. One of the generational mode ends in that same step. */
LP_INLINE bool lp_collector_has_cycled(const struct lp_collector_form *form,
                                       struct lp_collector_state before,
                                       struct lp_collector_state after) {
    if (after.white == before.white)
        return after.phase == form->pause && before.phase != form->pause;
    return after.phase == form->pause || lp_collector_is_generational(form, after);
}

/* These two are about a step that has ended a cycle. The second: whether it also began that. */
LP_INLINE bool lp_collector_was_minor(const struct lp_collector_form *form,
                                      struct lp_collector_state before,
                                      struct lp_collector_state after) {
    return lp_collector_is_generational(form, before) &&
           lp_collector_is_generational(form, after) && before.major == after.major;
}

LP_INLINE bool lp_collector_ran_at_once(const struct lp_collector_form *form,
                                        struct lp_collector_state before) {
    return before.phase == form->pause || lp_collector_is_generational(form, before);
}

/* Stands for the frame at which a walk is, even if the stack moves; never 0. Finalizers run above
 * the frame that set off the collector. In PUC Lua it depends on the function too, because an error
 * in a finalizer can end the collector unseen. */
LP_INLINE uint64_t lp_lua_frame_mark(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                     struct lp_lua_walk walk) {
    uint64_t mark = (walk.at - walk.bottom) << 16 | 1;
    if (lp_lua_is_jit(layout)) return mark;
    return mark ^ lp_peek(memory, lp_peek(memory, walk.at + layout->call[LP_CI_FUNC], 8), 8) << 1;
}

/* The function through which a global state allocates, or 0. */
static inline uint64_t lp_lua_allocator(struct lp_lua_global global, struct lp_memory *memory) {
    return global.fields ? lp_peek(memory, global.address + global.fields->allocator, 8) : 0;
}

#endif
