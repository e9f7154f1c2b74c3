#include "cli/process/frames.h"

#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/names.h"
#include "src/wire/records.h"

static uint32_t describe_lua_function(const struct lp_lua_view *view,
                                      const struct lp_lua_function *function) {
    static char chunk[LP_MAX_SOURCE];
    lp_peek_text(view->memory, lp_lua_text(view->layout, view->memory, function->source), chunk,
                 sizeof chunk);
    return lp_symbols_lua_function(view->symbols, view->where,
                                   lp_names_text(view->symbols->names, chunk), function->defined,
                                   function->shape);
}

/* The search of the modules is long, so its result has an entry of its own among the frames. */
static uint32_t describe_c_function(const struct lp_lua_view *view, uint64_t code) {
    uint32_t function = lp_map_get(view->known, code);
    if (function) return function;
    char name[LP_MAX_NAME];
    lp_lua_module_name(view->layout, view->memory, view->state, code, name, sizeof name);
    function = lp_symbols_c_function(view->symbols, name);
    if (function) lp_map_put(view->known, code, function);
    return function;
}

/* Returns a stack of this one frame, or 0 if the frame makes no sense. */
static uint32_t describe_frame(const struct lp_lua_view *view, struct lp_lua_frame frame,
                               struct lp_lua_frame caller) {
    struct lp_symbols_cache *symbols = view->symbols;
    struct lp_lua_function found;
    char name[LP_MAX_NAME];
    uint32_t function;
    int32_t line = 0;
    if (frame.kind == LP_FRAME_GAP)
        return lp_names_stack(view->symbols->names, 0, lp_symbols_gap(symbols), 0);
    if (frame.kind == LP_FRAME_C) {
        function = describe_c_function(view, frame.function);
    } else {
        if (!lp_lua_fit_function(view->layout, view->memory, frame.function) ||
            !lp_lua_function(view->layout, view->memory, frame.function, &found))
            return 0;
        int32_t position = lp_lua_position(&found, frame.pc);
        if (position < 0 && frame.call) return 0; /* LuaJIT may not show a pc */
        function = describe_lua_function(view, &found);
        line = lp_lua_line(view->layout, view->memory, &found, position);
    }
    lp_lua_call_site_name(view->layout, view->memory, frame, caller, name, sizeof name);
    return lp_names_stack(view->symbols->names, 0, lp_symbols_called_as(symbols, function, name),
                          line);
}

static uint32_t cached_frame(const struct lp_lua_view *view, struct lp_lua_frame frame,
                             struct lp_lua_frame caller) {
    uint64_t identity = frame.pc ? frame.pc : frame.function;
    if (frame.kind == LP_FRAME_LUA && !frame.pc) /* closures come and go; their code stays */
        identity = lp_lua_reference(view->layout, view->memory, identity + view->layout->closure);
    uint64_t key = lp_mix(lp_mix(identity, frame.kind), caller.pc);
    uint32_t stack = lp_map_get(view->known, key);
    if (!stack && (stack = describe_frame(view, frame, caller)))
        lp_map_put(view->known, key, stack);
    return stack;
}

static uint32_t with_remark(const struct lp_lua_view *view, uint32_t stack, enum lp_jit_work work) {
    if (!stack || work == LP_JIT_RUNS_LUA) return stack;
    const char *remark = work == LP_JIT_COLLECTS ? "(garbage collector)" : "(JIT compiler)";
    return lp_names_stack(view->symbols->names, stack, lp_symbols_remark(view->symbols, remark), 0);
}

uint32_t lp_frames_describe(const struct lp_lua_view *view, const struct lp_frames *reading) {
    struct lp_names *names = view->symbols->names;
    uint32_t stack = 0;
    for (size_t i = reading->count; i > reading->first; i--) {
        uint32_t one = cached_frame(view, reading->frames[i - 1], reading->frames[i]);
        if (!one) return 0;
        struct lp_frame frame = *lp_frame_of(names, one);
        stack = lp_names_stack(names, stack, frame.function, frame.line);
    }
    return with_remark(view, stack, reading->position.work);
}

uint32_t lp_frames_body(const struct lp_lua_view *view, struct lp_lua_frame body) {
    if (body.kind != LP_FRAME_LUA && body.kind != LP_FRAME_C) return 0;
    return cached_frame(view, (struct lp_lua_frame){body.kind, body.function, 0, 0},
                        (struct lp_lua_frame){LP_FRAME_END, 0, 0, 0});
}

void lp_frames_read(const struct lp_lua_view *view, struct lp_jit_offsets *jit,
                    struct lp_frames *reading) {
    const struct lp_lua_layout *layout = view->layout;
    struct lp_memory *memory = view->memory;
    uint64_t state = view->state;
    reading->yielded = lp_peek(memory, state + layout->state[LP_L_STATUS], 1) == LP_LUA_YIELD;
    reading->position =
        jit && layout->family == LP_LUA_JIT
            ? lp_jit_position(layout, memory, jit, state)
            : (struct lp_jit_position){lp_lua_walk(layout, memory, state, reading->yielded)};
    reading->count = reading->first = 0;
    while ((reading->frames[reading->count] =
                lp_lua_next_frame(layout, memory, state, &reading->position.walk))
               .kind)
        if (reading->frames[reading->count++].kind == LP_FRAME_BAD) reading->first = reading->count;
}
