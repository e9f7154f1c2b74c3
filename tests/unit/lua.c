#include <stdio.h>

#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/modules.h"
#include "src/lua/names.h"
#include "tests/unit/fake_lua.h"
#include "tests/unit/unit.h"

#define LONG_NAME "@/srv/a/path/that/is/too/long/for/a/short/string/app.lua"
#define FAMILIES 3 /* from 5.3 */

struct trace {
    size_t count;
    char frames[LP_MAX_FRAMES][160];
};

static void describe(const struct lp_lua_layout *layout, struct fake_lua *lua,
                     struct lp_lua_frame frame, struct lp_lua_frame caller, char out[160]) {
    struct lp_memory *memory = &lua->memory;
    struct lp_lua_function function;
    char name[32], text[64];
    lp_lua_call_site_name(layout, memory, frame, caller, name, sizeof name);
    if (frame.kind == LP_FRAME_C) {
        static struct lp_closure_index index;
        lp_lua_module_name(layout, memory, &index, lua->state, frame, text, sizeof text);
        snprintf(out, 160, "%s [%s]", name, text);
    } else if (frame.kind == LP_FRAME_LUA &&
               lp_lua_function(layout, memory, frame.function, &function)) {
        lp_peek_text(memory, lp_lua_text(layout, memory, function.source), text, sizeof text);
        snprintf(out, 160, "%s %s:%d:%d", name, text, function.defined,
                 lp_lua_line(layout, memory, &function, lp_lua_position(&function, frame.pc)));
    } else {
        snprintf(out, 160, frame.kind == LP_FRAME_GAP ? "..." : "?");
    }
}

static void take_trace(const struct lp_lua_layout *layout, struct fake_lua *lua,
                       struct trace *trace) {
    struct lp_lua_walk walk = lp_lua_walk(layout, &lua->memory, lua->state, true);
    struct lp_lua_frame frame = lp_lua_next_frame(layout, &lua->memory, lua->state, &walk);
    for (trace->count = 0; frame.kind != LP_FRAME_END; trace->count++) {
        EXPECT(trace->count < LP_MAX_FRAMES, "the walk does not end");
        struct lp_lua_frame caller = lp_lua_next_frame(layout, &lua->memory, lua->state, &walk);
        describe(layout, lua, frame, caller, trace->frames[trace->count]);
        frame = caller;
    }
}

static void expect_frame(const char *frame, const char *name, const char *chunk,
                         const char *lines) {
    char *expected = lp_format("%s %s:%s", name, chunk, lines);
    ck_assert_str_eq(frame, expected);
    free(expected);
}

/* Fits a layout, checks both ends of the stack, and frees the Lua. */
static void fit_and_trace(enum lp_lua_family family, struct fake_lua *lua, struct trace *trace) {
    struct lp_lua_layout layout = lp_lua_stock_layout(family, 4);
    ck_assert(lp_lua_fit(&layout, &lua->memory, lua->state, true));
    ck_assert_int_eq(layout.trust, LP_TRUST_ALL);
    take_trace(&layout, lua, trace);
    ck_assert_uint_ge(trace->count, 3);
    ck_assert_str_eq(trace->frames[0], "yield [coroutine.yield]");
    expect_frame(trace->frames[1], "step", lua->chunk_name, "20:23");
    expect_frame(trace->frames[trace->count - 1], "", lua->chunk_name, "10:12");
    free(lua);
}

static const struct insertion insertions[] = {
    {STOCK},         {STRING, 16, 8}, /* skynet gives each string an id */
    {STRING, 24, 8}, {PROTO, 16, 8},   {PROTO, 24, 8},     {PROTO, 56, 8},
    {PROTO, 88, 16}, {CLOSURE, 16, 8}, {STATE, 16, 8},     {STATE, 32, 16},
    {STATE, 40, 8},  {STATE, 64, 24},  {CALL_INFO, 32, 8}, {CALL_INFO, 32, 16},
};

TEST_EACH(stock_and_shifted_structures_give_names_and_lines, LP_COUNT(insertions) * FAMILIES * 2) {
    enum lp_lua_family family = LP_LUA_53 + _i / 2 % FAMILIES;
    const char *chunk_name = _i % 2 ? LONG_NAME : "@app.lua";
    struct trace trace;
    fit_and_trace(family, fake_lua_new(family, insertions[_i / 2 / FAMILIES], chunk_name, 1),
                  &trace);
    ck_assert_uint_eq(trace.count, 3);
}

/* Two frames are not step()'s. A gap takes a frame's place, so it never stands for just one. */
TEST_EACH(deep_stack_keeps_both_ends, 6) {
    static const unsigned depths[] = {LP_INNER_FRAMES, LP_INNER_FRAMES + 1, LP_MAX_FRAMES - 1,
                                      LP_MAX_FRAMES,   LP_MAX_FRAMES + 1,   400};
    struct trace trace;
    fit_and_trace(LP_LUA_54, fake_lua_new(LP_LUA_54, insertions[0], "@app.lua", depths[_i] - 2),
                  &trace);
    ck_assert_uint_eq(trace.count, LP_MIN(depths[_i], LP_MAX_FRAMES));
    for (size_t i = 0; i < trace.count; i++)
        ck_assert((strcmp(trace.frames[i], "...") == 0) ==
                  (i == LP_INNER_FRAMES && depths[_i] > LP_MAX_FRAMES));
}

TEST(structure_beyond_any_guess_is_not_trusted) {
    struct fake_lua *lua = fake_lua_new(LP_LUA_54, (struct insertion){PROTO, 16, 200}, "@app", 1);
    struct lp_lua_layout layout = lp_lua_stock_layout(LP_LUA_54, 4);
    ck_assert(!lp_lua_fit(&layout, &lua->memory, lua->state, true));
    ck_assert_int_eq(layout.trust, LP_TRUST_STATE);
    free(lua);
}

/* Often a pointer into the Lua, or a tag, which lead further than noise does. */
static void scribble(struct fake_lua *lua, uint64_t *seed, size_t words) {
    static const uint8_t tags[] = {0, 1, 4, 5, 6, 8, 9, 10, 0x16, 0x44, 0x45, 0x46, 0x66};
    while (words--) {
        uint64_t pointer = FAKE_BASE + UINT64_C(8) * random_below(seed, lua->used / 8);
        uint64_t values[] = {pointer, pointer, tags[random_below(seed, sizeof tags)],
                             random_next(seed), (uint64_t)INT32_MAX << 32 | INT32_MAX};
        memcpy(lua->bytes + (size_t)8 * random_below(seed, lua->used / 8),
               &values[random_below(seed, LP_COUNT(values))], 8);
    }
}

/* As when the program moves on under a reader. Faults show as crashes, hangs and UBSan reports. */
TEST_EACH(damaged_state_is_read_to_an_end, FAMILIES) {
    uint64_t seed = (uint64_t)_i;
    int rounds = 1500, fitted = 0;
    struct trace trace;
    for (int round = 0; round < rounds; round++) {
        struct fake_lua *lua = fake_lua_new(LP_LUA_53 + _i, insertions[0], "@app.lua", 3);
        struct lp_lua_layout fresh = lp_lua_stock_layout(LP_LUA_53 + _i, 4), trusted = fresh;
        EXPECT(lp_lua_fit(&trusted, &lua->memory, lua->state, true), "it does not fit");
        scribble(lua, &seed, 1 + (size_t)round % 40);
        take_trace(&trusted, lua, &trace);
        fitted += lp_lua_fit(&fresh, &lua->memory, lua->state, true);
        free(lua);
    }
    ck_assert(fitted > 0 && fitted < rounds);
}

TEST_EACH(garbage_fits_no_lua_and_its_walk_ends, LP_LUA_FAMILIES) {
    struct fake_lua *lua = fake_lua_new(LP_LUA_54, insertions[0], "@app.lua", 3);
    uint64_t seed = (uint64_t)_i;
    struct trace trace;
    for (int round = 0; round < 300; round++) {
        struct lp_lua_layout layout = _i ? lp_lua_stock_layout(_i, 4) : lp_lua_narrow_jit_layout();
        scribble(lua, &seed, lua->used);
        take_trace(&layout, lua, &trace);
        lp_lua_fit(&layout, &lua->memory, lua->state, round % 2);
        EXPECT(layout.trust < LP_TRUST_FUNCTIONS, "garbage is trusted in round %d", round);
    }
    free(lua);
}
