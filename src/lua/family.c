/* layout.c: offsets from the headers of each stock release, in the order of layout.h's enums.
 * Apart from LP_CI_FUNC, 0 marks a field that the version lacks. */
#include "src/lua/layout.h"

// clang-format off
#define PROTO_54 {16, 20, 24, 28, 32, 36, 40, 44, 48, 56, 64, 80, 88, 96, 104, 112}

static const struct lp_lua_layout stock[LP_LUA_FAMILIES] = {
    [LP_LUA_51] = {.closure = 32, .state = {10, 16, 32, 40, 48, 56, 64},
                   .call = {8, 0, 0, 24, 0, 36}, .tail_mask = UINT32_MAX, .string = {0, 16, 24},
                   .proto = {72, 76, 80, 84, 88, 92, 0, 96, 100, 16, 24, 56, 40, 0, 48, 64}},
    [LP_LUA_52] = {.closure = 24, .state = {10, 16, 24, 32, 0, 48, 56},
                   .call = {0, 16, 24, 56, 40, 34}, .tail_mask = 1 << 6, .string = {0, 16, 24},
                   .proto = {80, 84, 88, 92, 96, 100, 0, 104, 108, 16, 24, 56, 40, 0, 48, 72}},
    [LP_LUA_53] = {.closure = 24, .state = {12, 16, 24, 32, 0, 48, 56},
                   .call = {0, 16, 24, 40, 56, 66}, .tail_mask = 1 << 5, .string = {11, 16, 24},
                   .proto = {16, 20, 24, 28, 32, 36, 0, 40, 44, 48, 56, 88, 72, 0, 80, 104}},
    [LP_LUA_54] = {.closure = 24, .state = {10, 16, 24, 32, 0, 40, 48},
                   .call = {0, 16, 24, 32, 0, 60}, .tail_mask = 1 << 21, .string = {11, 16, 24},
                   .proto = PROTO_54},
    [LP_LUA_55] = {.closure = 24, .state = {11, 16, 24, 32, 0, 40, 48},
                   .call = {0, 16, 24, 32, 0, 60}, .tail_mask = 1 << 22, .string = {11, 16, 24},
                   .proto = PROTO_54},
    [LP_LUA_JIT] = {.closure = 32, .state = {11, 40, 16, 32, 0, 48, 56}, .string = {0, 20, 24},
                    .proto = {60, 48, 12, 0, 61, 0, 0, 72, 76, 32, 104, 88, 80, 0, 96, 64}},
};

static const struct lp_lua_layout narrow_jit = {
    .family = LP_LUA_JIT, .reference = 4,
    .closure = 16, .state = {7, 24, 8, 16, 0, 32, 36}, .string = {0, 16, 20},
    .proto = {36, 24, 8, 0, 37, 0, 0, 44, 48, 16, 64, 56, 52, 0, 60, 40}};
// clang-format on

struct lp_lua_layout lp_lua_stock_layout(enum lp_lua_family family, unsigned release) {
    struct lp_lua_layout layout = stock[family];
    layout.family = family;
    layout.reference = 8;
    if (family == LP_LUA_52 && release < 1) {
        layout.call[LP_CI_PC] = 48;
        layout.call[LP_CI_EXTRA] = 0; /* not set by every yield */
    }
    if (family == LP_LUA_53 && release < 2) layout.state[LP_L_STATUS] = 10;
    if (family == LP_LUA_53 && release < 1) layout.string[LP_STR_SHORT_LENGTH] = 0;
    if (family == LP_LUA_54 && release < 2) layout.tail_mask = 1 << 20;
    return layout;
}

struct lp_lua_layout lp_lua_narrow_jit_layout(void) {
    return narrow_jit;
}
