/* stack.c: all of src/lua, over memory that is the input.
 *
 *   input = family:u8, release:u8, choices:u16, the state's offset:u32, memory from FAKE_BASE on
 *
 * Memory that FLOWS answers each read, wherever it is, with the next bytes. That is the program
 * changing everything under the reader, and it lets the fuzzer pass one check at a time in any Lua.
 */
#include "src/lua/clues.h"
#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/global.h"
#include "src/lua/modules.h"
#include "src/lua/names.h"
#include "src/lua/roots.h"
#include "src/lua/running.h"
#include "src/lua/spin.h"
#include "src/lua/thread.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake_lua.h"

enum { HAS_YIELDED = 1, IS_FITTED = 2, WRAPS = 4, FLOWS = 8, PART_SHIFT = 4 };

struct head {
    uint8_t family, release; /* LP_LUA_NONE stands for LuaJIT without GC64 */
    uint16_t choices;
    uint32_t state;
};

struct garbage {
    struct lp_memory memory;
    struct lp_lua_layout layout;
    uint64_t state;
    unsigned choices; /* with WRAPS every address can be read, so that any pointer leads on */
    const uint8_t *bytes;
    size_t size, flown;
};

static bool read_garbage(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct garbage *garbage = (struct garbage *)memory;
    uint64_t offset = address - FAKE_BASE;
    if (garbage->choices & WRAPS) offset %= garbage->size;
    if (garbage->choices & FLOWS) offset = garbage->flown;
    garbage->flown += size;
    if (offset > garbage->size || size > garbage->size - offset) return false;
    memcpy(out, garbage->bytes + offset, size);
    return true;
}

#define LUA &garbage->layout, &garbage->memory

static void try_line(struct garbage *garbage, struct lp_lua_frame frame) {
    struct lp_lua_function function;
    char text[24];
    if (!lp_lua_function(LUA, frame.function, &function)) return;
    REQUIRE(lp_lua_clues(LUA, &function, (struct lp_clue[LP_MAX_CLUES]){{0}}) <= LP_MAX_CLUES);
    lp_lua_line(LUA, &function, lp_lua_position(&function, frame.pc));
    lp_peek_text(&garbage->memory, lp_lua_text(LUA, function.source), text, sizeof text);
}

static void try_name(struct garbage *garbage, struct lp_lua_frame frame,
                     struct lp_lua_frame caller) {
    char text[24];
    lp_lua_call_site_name(LUA, frame, caller, text, sizeof text);
    REQUIRE(strlen(text) < sizeof text);
}

/* A circle of frames would only show the same ones again, so few are described. */
static void try_frames(struct garbage *garbage, struct lp_lua_walk walk) {
    struct lp_lua_frame frame = lp_lua_next_frame(LUA, garbage->state, &walk), caller;
    for (size_t count = 0; frame.kind != LP_FRAME_END; count++, frame = caller) {
        caller = lp_lua_next_frame(LUA, garbage->state, &walk);
        REQUIRE(count < LP_MAX_FRAMES);
        if (count < 4) try_name(garbage, frame, caller);
        if (count < 4 && frame.kind == LP_FRAME_LUA) try_line(garbage, frame);
        if (count < 2 && frame.kind == LP_FRAME_LUA) lp_lua_silent_loop(LUA, frame);
    }
}

static void try_walk(struct garbage *garbage) {
    try_frames(garbage, lp_lua_walk(LUA, garbage->state, garbage->choices & HAS_YIELDED));
}

/* As if the inner frames of a deep stack had been passed. */
static void try_deep_walk(struct garbage *garbage) {
    struct lp_lua_walk walk = lp_lua_walk(LUA, garbage->state, false);
    walk.depth = LP_INNER_FRAMES;
    try_frames(garbage, walk);
}

static void try_running(struct garbage *garbage) {
    try_frames(garbage, lp_lua_walk_in_call(LUA, garbage->state));
}

/* Spares the fuzzer the way to a frame. */
static struct lp_lua_frame any_frame(struct garbage *garbage) {
    uint64_t pc = lp_peek(&garbage->memory, garbage->state, 8);
    return (struct lp_lua_frame){LP_FRAME_LUA, garbage->state, pc, garbage->state};
}

static void try_any_line(struct garbage *garbage) {
    try_line(garbage, any_frame(garbage));
}

static void try_any_name(struct garbage *garbage) {
    struct lp_lua_frame frame = any_frame(garbage);
    try_name(garbage, frame, frame);
}

static void try_any_loop(struct garbage *garbage) {
    lp_lua_silent_loop(LUA, any_frame(garbage));
}

static void try_any_fit(struct garbage *garbage) {
    garbage->layout.trust = LP_TRUST_STATE;
    lp_lua_fit_function(LUA, garbage->state);
}

static void try_module(struct garbage *garbage) {
    char text[24];
    static struct lp_closure_index index;
    struct lp_lua_frame frame = {LP_FRAME_C, FAKE_YIELD,
                                 .closure = garbage->state & 8 ? FAKE_BASE : 0};
    lp_lua_module_name(LUA, &index, garbage->state, frame, text, sizeof text);
    REQUIRE(strlen(text) < sizeof text);
}

static void try_thread(struct garbage *garbage) {
    lp_lua_resumed_by(LUA, garbage->state);
    lp_lua_is_thread(LUA, garbage->state);
    lp_lua_has_frames(LUA, garbage->state);
    lp_lua_is_active(LUA, garbage->state);
    lp_lua_c_frame(LUA, garbage->state);
    lp_lua_pending_body(LUA, garbage->state);
    if (garbage->layout.family == LP_LUA_JIT) lp_jit_current(LUA, garbage->state);
}

static void try_heap(struct garbage *garbage) {
    struct lp_memory *memory = &garbage->memory;
    struct lp_lua_global global = lp_lua_global_at(LUA, lp_lua_global(LUA, garbage->state));
    lp_lua_heap_bytes(global, memory);
    lp_lua_collection_sign(global, memory);
    lp_lua_is_suspended(global, memory, garbage->state);
    struct lp_lua_objects objects = {lp_lua_first_object(global, memory), 100};
    while (lp_lua_next_thread(global, memory, &objects)) {
    }
}

static void try_roots(struct garbage *garbage) {
    uint8_t copy[LP_MAIN_REACH];
    lp_lua_is_open(LUA, garbage->state);
    struct lp_lua_census census = lp_lua_census(LUA, garbage->state);
    while (lp_lua_census_next(LUA, &census)) {
    }
    if (read_garbage(&garbage->memory, garbage->state, copy, sizeof copy))
        lp_lua_main_signature(garbage->layout.family, copy, garbage->state);
}

static void (*const parts[])(struct garbage *) = {
    try_walk,   try_running, try_any_line, try_any_name, try_any_loop, try_any_fit,
    try_module, try_thread,  try_heap,     try_roots,    try_deep_walk};

static void take(const uint8_t *bytes, size_t size) {
    struct head head;
    if (size <= sizeof head) return;
    memcpy(&head, bytes, sizeof head);
    enum lp_lua_family family = head.family % LP_LUA_FAMILIES;
    struct garbage garbage = {{read_garbage},
                              family ? lp_lua_stock_layout(family, head.release)
                                     : lp_lua_narrow_jit_layout(),
                              FAKE_BASE + head.state,
                              head.choices,
                              bytes + sizeof head,
                              size - sizeof head};
    if (head.choices & IS_FITTED)
        lp_lua_fit(&garbage.layout, &garbage.memory, garbage.state, head.choices & HAS_YIELDED);
    else
        garbage.layout.trust = LP_TRUST_ALL; /* it fitted before the damage */
    parts[(head.choices >> PART_SHIFT) % LP_COUNT(parts)](&garbage);
}

static void add_memory(struct head head, const uint8_t *bytes, size_t size) {
    uint8_t *input = lp_alloc(sizeof head + size);
    memcpy(mempcpy(input, &head, sizeof head), bytes, size);
    add_seed(input, sizeof head + size);
    free(input);
}

/* Of LuaJIT, which fake_lua.c cannot build, just one function. The state's address is its
 * closure's. It calls a local variable. */
static void add_jit_function(struct head head) {
    enum { CODE_AT = 256, NAMES_AT = 320, LINES_AT = 336 };
    const struct lp_lua_layout layout =
        head.family ? lp_lua_stock_layout(LP_LUA_JIT, 0) : lp_lua_narrow_jit_layout();
    const uint32_t proto = CODE_AT - layout.proto[LP_P_CODE];
    const uint32_t words[][2] = {{0, FAKE_BASE + CODE_AT + 12},
                                 {layout.closure, FAKE_BASE + CODE_AT},
                                 {proto + layout.proto[LP_P_CODE_SIZE], 4},
                                 {proto + layout.proto[LP_P_LINES], FAKE_BASE + LINES_AT},
                                 {proto + layout.proto[LP_P_LOCALS], FAKE_BASE + NAMES_AT},
                                 {CODE_AT + 4, 0x0112},     /* MOV 1, 0 */
                                 {CODE_AT + 8, 0x01010142}, /* CALL 1 */
                                 {NAMES_AT, 0x04000066}};   /* "f", from 0 for 4 instructions */
    uint8_t bytes[384] = {0};
    for (size_t i = 0; i < LP_COUNT(words); i++) memcpy(bytes + words[i][0], &words[i][1], 4);
    bytes[proto + layout.reference + 1] = LP_JIT_PROTO;
    head.state = 0;
    add_memory(head, bytes, sizeof bytes);
}

/* A family starts from the nearest one that fake_lua.c can build, and from a flow of zeros. */
static void sow(void) {
    static const uint8_t zeros[256];
    for (unsigned family = 0; family < LP_LUA_FAMILIES; family++) {
        enum lp_lua_family built = LP_MIN(LP_MAX(family, LP_LUA_53), LP_LUA_55);
        struct fake_lua *lua = fake_lua_new(built, (struct insertion){STOCK}, "@app.lua", 2);
        for (unsigned part = 0; part < LP_COUNT(parts); part++) {
            struct head head = {(uint8_t)family, 4, (uint16_t)(part << PART_SHIFT | HAS_YIELDED),
                                (uint32_t)(lua->state - FAKE_BASE)};
            if (!part) head.choices |= IS_FITTED;
            add_memory(head, lua->bytes, lua->used);
            if (family % LP_LUA_JIT == 0) add_jit_function(head);
            head.choices |= FLOWS;
            add_memory(head, zeros, sizeof zeros);
        }
        free(lua);
    }
}

const struct target stack_target = {"stack", take, sow};
