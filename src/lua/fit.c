#include "src/lua/fit.h"

#include "src/lua/function.h"
#include "src/lua/walk.h"

#define MAX_SHIFT 64
#define MAX_CALL_SHIFT 16
#define STACK_SLACK (16 * LP_VALUE_SIZE) /* `top` may pass the stack's nominal end */
#define MAX_STACK_BYTES (UINT64_C(1) << 30)

struct fit_evidence {
    struct lp_memory *memory;
    uint64_t object; /* the state, closure or string under test */
    uint64_t call;   /* a CallInfo of that closure */
    bool yielded;
};

typedef bool check_fn(struct lp_lua_layout *layout, const struct fit_evidence *evidence);

/* One structure's offsets within the layout. Those from `first_pointer` on are 8-byte aligned. */
struct fields {
    uint8_t *offsets;
    int count, first_pointer;
};

static void insert(struct fields fields, const uint8_t *stock, unsigned at, unsigned size,
                   unsigned pointer_size) {
    for (int i = 0; i < fields.count; i++) {
        unsigned shift = i < fields.first_pointer ? size : pointer_size;
        fields.offsets[i] = (uint8_t)(stock[i] + (stock[i] && stock[i] >= at ? shift : 0));
    }
}

/* Tries the fields as they are, then with ever more bytes inserted before each in turn. An
 * inserted int may fall into padding, or add some. */
static bool search(struct lp_lua_layout *layout, struct fields fields, check_fn *check,
                   const struct fit_evidence *evidence) {
    uint8_t stock[LP_P_END];
    if (check(layout, evidence)) return true;
    memcpy(stock, fields.offsets, (size_t)fields.count);
    for (unsigned size = 4; size <= MAX_SHIFT; size += 4)
        for (int i = fields.count - 1; i >= 0; i--)
            for (unsigned padded = size & ~7u; stock[i] && padded < size + 8; padded += 8) {
                insert(fields, stock, stock[i], size, padded);
                if (check(layout, evidence)) return true;
            }
    memcpy(fields.offsets, stock, (size_t)fields.count);
    return false;
}

/* Finds the first CallInfo, and checks that it holds the bottom of the stack. */
static bool check_calls(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_memory *memory = evidence->memory;
    uint64_t state = evidence->object, stack_field = state + layout->state[LP_L_STACK];
    uint64_t stack = lp_peek(memory, stack_field, 8);
    uint64_t call = lp_peek(memory, state + layout->state[LP_L_CALL], 8);
    if (lp_lua_has_call_array(layout)) {
        uint64_t first = lp_peek(memory, stack_field + LP_51_BASE_CALL, 8);
        return call >= first && (call - first) % LP_51_CALL_SIZE == 0 &&
               lp_peek(memory, first + layout->call[LP_CI_FUNC], 8) == stack;
    }
    for (int depth = 0; depth < 1 << 20; depth++) {
        uint64_t previous = lp_peek(memory, call + layout->call[LP_CI_PREVIOUS], 8);
        if (!previous) break;
        if (lp_peek(memory, previous + layout->call[LP_CI_NEXT], 8) != call) return false;
        call = previous;
    }
    layout->first_call = (uint8_t)(call - state);
    return call > stack_field && call - state <= UINT8_MAX &&
           lp_peek(memory, call + layout->call[LP_CI_FUNC], 8) == stack;
}

/* Only a state that has called something shows where its CallInfos are linked. */
static bool fit_links(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    if (!layout->call[LP_CI_NEXT]) return true;
    struct lp_memory *memory = evidence->memory;
    uint64_t call = lp_peek(memory, evidence->object + layout->state[LP_L_CALL], 8);
    uint64_t previous = lp_peek(memory, call + layout->call[LP_CI_PREVIOUS], 8);
    if (call == evidence->object + layout->first_call ||
        lp_peek(memory, previous + layout->call[LP_CI_NEXT], 8) == call)
        return true;
    struct lp_lua_layout guess = *layout;
    struct fields from_links = {guess.call + LP_CI_PREVIOUS, LP_CI_END - LP_CI_PREVIOUS, 0};
    if (!search(&guess, from_links, check_calls, evidence)) return false;
    *layout = guess;
    return true;
}

/* A running LuaJIT state's `base` is stale, so its frames prove nothing. */
static bool check_frames(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    if (lp_lua_traits_of(layout)->hides_running_frame && !evidence->yielded) return true;
    if (!lp_lua_is_jit(layout) && !check_calls(layout, evidence)) return false;
    struct lp_memory *memory = evidence->memory;
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, evidence->object, evidence->yielded);
    enum lp_frame_kind kind;
    do kind = lp_lua_next_frame(layout, memory, evidence->object, &walk).kind;
    while (kind != LP_FRAME_END && kind != LP_FRAME_BAD);
    return kind == LP_FRAME_END;
}

static bool check_state(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_memory *memory = evidence->memory;
    uint64_t state = evidence->object;
    uint64_t stack = lp_lua_reference(layout, memory, state + layout->state[LP_L_STACK]);
    uint64_t last = lp_lua_reference(layout, memory, state + layout->state[LP_L_LAST]);
    uint64_t top = lp_peek(memory, state + layout->state[LP_L_TOP], 8);
    uint64_t global = lp_lua_global(layout, memory, state);
    if (!stack || last <= stack || last - stack > MAX_STACK_BYTES || top <= stack ||
        top > last + STACK_SLACK || (top - stack) % 8 || (global >= stack && global <= last) ||
        !lp_peek(memory, global, 8))
        return false;
    return lp_lua_object_type(layout, memory, state) == lp_lua_thread_type(layout) &&
           check_frames(layout, evidence);
}

/* A yielded state of 5.2 or 5.3 cannot be walked without LP_CI_EXTRA. So if a host has moved that
 * field, it must be found together with the state. */
static bool check_state_and_call(struct lp_lua_layout *layout,
                                 const struct fit_evidence *evidence) {
    struct fields from_extra = {layout->call + LP_CI_EXTRA, LP_CI_END - LP_CI_EXTRA, 0};
    return search(layout, from_extra, check_state, evidence);
}

/* A new state has one CallInfo, which shows only whether bytes come before its first field. */
static bool fit_puc_state(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    for (unsigned shift = 0; shift <= (layout->call[LP_CI_NEXT] ? MAX_CALL_SHIFT : 0); shift += 8) {
        struct lp_lua_layout guess = *layout;
        for (int i = 0; i < LP_CI_END; i++)
            if (i == LP_CI_FUNC || guess.call[i]) guess.call[i] += shift;
        struct fields fields = {guess.state + 1, LP_L_END - 1, 0};
        if (!search(&guess, fields, check_state, evidence)) continue;
        *layout = guess;
        return true;
    }
    return false;
}

static bool fit_state(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    if (evidence->yielded && layout->call[LP_CI_EXTRA] && check_state_and_call(layout, evidence))
        return true;
    if (!lp_lua_is_jit(layout)) return fit_puc_state(layout, evidence);
    if (check_state(layout, evidence)) return true;
    struct lp_lua_layout narrow = lp_lua_narrow_jit_layout();
    if (!check_state(&narrow, evidence)) return false;
    *layout = narrow;
    return true;
}

/* A chunk name is as long as its string says. */
static bool check_string(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_memory *memory = evidence->memory;
    uint64_t string = evidence->object;
    bool is_short = layout->string[LP_STR_SHORT_LENGTH] && lp_peek(memory, string + 8, 1) == 4;
    uint64_t length = is_short ? lp_peek(memory, string + layout->string[LP_STR_SHORT_LENGTH], 1)
                               : lp_peek(memory, string + layout->string[LP_STR_LENGTH], 4);
    uint64_t text = lp_lua_text(layout, memory, string);
    char start[48];
    size_t found = lp_peek_text(memory, text, start, sizeof start);
    if (found < sizeof start - 1) return found == length && found > 0;
    return length >= found && lp_peek(memory, text + length - 1, 1) &&
           !lp_peek(memory, text + length, 1);
}

/* A field added to all objects also pads their header, which ends 2 bytes past a multiple of 4. */
static bool fit_puc_string(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_lua_layout padded = *layout;
    if (search(layout, (struct fields){layout->string, LP_STR_END, 1}, check_string, evidence))
        return true;
    if (!padded.string[LP_STR_SHORT_LENGTH]) return false;
    padded.string[LP_STR_SHORT_LENGTH] += 2;
    if (!search(&padded, (struct fields){padded.string, LP_STR_END, 1}, check_string, evidence))
        return false;
    *layout = padded;
    return true;
}

static bool fit_string(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    if (!lp_lua_is_jit(layout)) return fit_puc_string(layout, evidence);
    if (check_string(layout, evidence)) return true;
    struct lp_lua_layout older = *layout; /* before 2020, strings had no id */
    older.string[LP_STR_LENGTH] -= 4;
    older.string[LP_STR_TEXT] -= layout->reference == 4 ? 4 : 0;
    if (!check_string(&older, evidence)) return false;
    *layout = older;
    return true;
}

/* PUC Lua allocates an array only if it has items. */
static bool is_array(const struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t proto,
                     int count_field, int items_field) {
    int32_t count = lp_peek_int(memory, proto + layout->proto[count_field]);
    uint64_t items = lp_peek(memory, proto + layout->proto[items_field], 8), word;
    return count ? count > 0 && memory->read(memory, items, &word, sizeof word) : !items;
}

/* The fields that names from call sites come from. */
static bool check_arrays(const struct lp_lua_layout *layout, struct lp_memory *memory,
                         uint64_t proto) {
    uint64_t constants = lp_peek(memory, proto + layout->proto[LP_P_CONSTANTS], 8);
    return is_array(layout, memory, proto, LP_P_CONSTANT_COUNT, LP_P_CONSTANTS) &&
           is_array(layout, memory, proto, LP_P_UPVALUE_COUNT, LP_P_UPVALUES) &&
           lp_peek_int(memory, proto + layout->proto[LP_P_UPVALUE_COUNT]) <= UINT8_MAX &&
           (lp_peek(memory, constants + 8, 1) & 15) <= LP_T_STRING;
}

/* A function's last instruction is on its last line. */
static bool check_proto(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_lua_function function;
    if (!lp_lua_function(layout, evidence->memory, evidence->object, &function) || !function.source)
        return false;
    if (!lp_lua_is_jit(layout) && !check_arrays(layout, evidence->memory, function.proto))
        return false;
    int32_t line =
        lp_lua_line(layout, evidence->memory, &function, (int32_t)function.code_size - 1);
    if (function.defined && !lp_lua_is_jit(layout))
        return line == function.last_defined || line == function.last_defined - 1;
    return line > 0 && line >= function.defined;
}

static bool check_closure(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    if (lp_lua_is_jit(layout)) return check_proto(layout, evidence);
    return search(layout, (struct fields){layout->proto, LP_P_END, LP_P_CONSTANTS}, check_proto,
                  evidence);
}

static bool is_stripped(const struct lp_lua_layout *layout, struct lp_memory *memory,
                        uint64_t closure) {
    struct lp_lua_function function;
    return lp_lua_function(layout, memory, closure, &function) &&
           (lp_lua_is_jit(layout) ||
            !lp_peek_int(memory, function.proto + layout->proto[LP_P_LINE_COUNT])) &&
           !lp_lua_reference(layout, memory, function.proto + layout->proto[LP_P_LINES]);
}

bool lp_lua_fit_function(struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t closure) {
    if (layout->trust >= LP_TRUST_FUNCTIONS || is_stripped(layout, memory, closure)) return true;
    struct lp_lua_layout guess = *layout;
    struct fit_evidence evidence = {.memory = memory, .object = closure};
    struct lp_lua_function function;
    if (!search(&guess, (struct fields){&guess.closure, 1, 0}, check_closure, &evidence) ||
        !lp_lua_function(&guess, memory, closure, &function))
        return false;
    evidence.object = function.source;
    char start[3];
    if (check_string(&guess, &evidence) ||
        (fit_string(&guess, &evidence) && /* a name of one letter proves too little */
         lp_peek_text(memory, lp_lua_text(&guess, memory, function.source), start, 3) == 2)) {
        *layout = guess;
        layout->trust = LP_TRUST_FUNCTIONS;
        return true;
    }
    return !lp_peek(memory, function.source + layout->string[LP_STR_SHORT_LENGTH], 1); /* empty */
}

static bool check_pc(struct lp_lua_layout *layout, const struct fit_evidence *evidence) {
    struct lp_lua_function function;
    uint64_t pc = lp_peek(evidence->memory, evidence->call + layout->call[LP_CI_PC], 8);
    return lp_lua_function(layout, evidence->memory, evidence->object, &function) &&
           lp_lua_position(&function, pc) >= 0;
}

/* A CallInfo that a host has grown fails the state's check if it is in an array. A linked one
 * passes that check, so its pc is checked here. */
static bool fit_pc(struct lp_lua_layout *layout, struct lp_memory *memory,
                   struct lp_lua_frame frame) {
    struct fit_evidence evidence = {.memory = memory, .object = frame.function, .call = frame.call};
    struct fields from_pc = {layout->call + LP_CI_PC, LP_CI_END - LP_CI_PC, 0};
    if (layout->call[LP_CI_EXTRA] != lp_lua_traits_of(layout)->layout.call[LP_CI_EXTRA])
        from_pc.count = 1; /* the others have moved already */
    return !layout->call[LP_CI_NEXT] || search(layout, from_pc, check_pc, &evidence);
}

bool lp_lua_fit(struct lp_lua_layout *layout, struct lp_memory *memory, uint64_t state,
                bool yielded) {
    struct fit_evidence evidence = {memory, state, 0, yielded};
    if (layout->trust == LP_TRUST_NONE) {
        if (!fit_state(layout, &evidence)) return false;
        layout->trust = LP_TRUST_STATE;
    }
    if (layout->trust < LP_TRUST_ALL && !fit_links(layout, &evidence)) return false;
    struct lp_lua_walk walk = lp_lua_walk(layout, memory, state, yielded);
    while (layout->trust < LP_TRUST_ALL) {
        struct lp_lua_frame frame = lp_lua_next_frame(layout, memory, state, &walk);
        if (frame.kind == LP_FRAME_END) break;
        if (frame.kind != LP_FRAME_LUA) continue;
        if (!lp_lua_fit_function(layout, memory, frame.function)) return false;
        if (layout->trust < LP_TRUST_FUNCTIONS) continue;
        if (!fit_pc(layout, memory, frame)) return false;
        layout->trust = LP_TRUST_ALL;
    }
    return true;
}

bool lp_lua_status_may_have_moved(const struct lp_lua_layout *layout) {
    return !lp_lua_is_jit(layout) &&
           layout->state[LP_L_TOP] != lp_lua_traits_of(layout)->layout.state[LP_L_TOP];
}
