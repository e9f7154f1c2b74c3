#include "cli/process/discover.h"

#include "src/arch/processor.h"

#define MOST_CODE 8192      /* bytes before a pc in which its prototype is looked for */
#define LOWEST_OBJECT 65536 /* nothing is mapped below it */
#define MADE_UP_CLOSURE 4096

/* The process's memory, and a closure of ours for code whose own closures are unknown. */
struct with_closure {
    struct lp_memory memory, *inner;
    unsigned char closure[64];
};

static bool read_with_closure(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct with_closure *both = (struct with_closure *)memory;
    uint64_t offset = address - MADE_UP_CLOSURE;
    if (offset >= sizeof both->closure || size > sizeof both->closure - offset)
        return both->inner->read(both->inner, address, out, size);
    memcpy(out, both->closure + offset, size);
    return true;
}

static bool runs_at(const struct lp_lua_view *view, uint64_t closure, uint64_t pc) {
    const struct lp_lua_layout *layout = view->layout;
    struct lp_lua_function function;
    if (!lp_lua_function(layout, view->memory, closure, &function)) return false;
    if (!lp_lua_traits_of(layout)->stores_every_pc) return lp_lua_position(&function, pc) >= 0;
    return pc ==
           lp_lua_reference(layout, view->memory, function.proto + layout->proto[LP_P_CONSTANTS]);
}

static bool try_closure(const struct lp_lua_view *view, uint64_t closure, uint64_t pc) {
    return runs_at(view, closure, pc) &&
           lp_stack_of_frames(view, 0, &(struct lp_lua_frame){LP_FRAME_LUA, closure}, 1);
}

/* Bytecode can look like the header of a prototype. In a true one the constants follow the code. */
static bool is_prototype(const struct lp_lua_view *view, uint64_t proto) {
    const struct lp_lua_layout *layout = view->layout;
    if (proto % 8 || lp_lua_object_type(layout, view->memory, proto) != LP_JIT_PROTO) return false;
    uint64_t end =
        proto + layout->proto[LP_P_CODE] +
        4 * lp_peek(view->memory, proto + layout->proto[LP_P_CODE_SIZE], 4) +
        layout->reference * lp_peek(view->memory, proto + layout->proto[LP_P_CONSTANT_COUNT], 4);
    return lp_lua_reference(layout, view->memory, proto + layout->proto[LP_P_CONSTANTS]) - end < 8;
}

/* In LuaJIT a function's code follows its prototype. */
static void search_back(const struct lp_lua_view *view, uint64_t pc) {
    const struct lp_lua_layout *layout = view->layout;
    struct with_closure both = {{read_with_closure}, view->memory};
    struct lp_lua_view own = *view;
    own.memory = &both.memory;
    both.closure[lp_lua_type_offset(layout)] = LP_JIT_FUNCTION;
    for (uint64_t code = pc; code + MOST_CODE > pc; code -= 4) {
        if (!is_prototype(view, code - layout->proto[LP_P_CODE])) continue;
        memcpy(both.closure + layout->closure, &code, layout->reference);
        if (try_closure(&own, MADE_UP_CLOSURE, pc)) return;
    }
}

const struct lp_code_range *lp_discover_function(const struct lp_lua_view *view, uint64_t pc,
                                                 const uint64_t *values, size_t count) {
    const struct lp_lua_layout *layout = view->layout;
    if (layout->trust < LP_TRUST_FUNCTIONS || pc < LOWEST_OBJECT || pc % 4 || pc >> LP_ADDRESS_BITS)
        return NULL;
    if (lp_lua_is_jit(layout)) search_back(view, pc);
    for (size_t i = 0; !lp_lua_is_jit(layout) && i < count; i++)
        if (values[i] >= LOWEST_OBJECT && values[i] % 8 == 0 && !(values[i] >> LP_ADDRESS_BITS) &&
            lp_lua_object_type(layout, view->memory, values[i]) == LP_T_FUNCTION &&
            try_closure(view, values[i], pc))
            break;
    return lp_code_range_at(view->code, pc);
}
