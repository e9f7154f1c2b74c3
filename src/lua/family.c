/* family.c: the traits of each family, from the headers of its stock releases. */
#include "src/lua/family.h"

// clang-format off
#define MEMBER_SIZE(member) sizeof(((struct lp_lua_layout *)0)->member)
#define BEFORE(release, member, value) \
    {release, offsetof(struct lp_lua_layout, member), MEMBER_SIZE(member), value}

const struct lp_lua_traits lp_lua_traits[LP_LUA_FAMILIES] = {
    [LP_LUA_51] = {
        .name = "Lua 5.1",
        .banner = "$Lua: Lua 5.1",
        .symbols = {"lua_load", "lua_pcall", "lua_getstack"}, /* Luau lacks the last */
        .message = "Attempt to yield across metamethod/C-call",
        .layout = {
            .closure = 32,
            .state = {[LP_L_STATUS] = 10, [LP_L_TOP] = 16, [LP_L_GLOBAL] = 32, [LP_L_CALL] = 40,
                      [LP_L_PC] = 48, [LP_L_LAST] = 56, [LP_L_STACK] = 64},
            .call = {[LP_CI_FUNC] = 8, [LP_CI_PC] = 24, [LP_CI_TAIL] = 36},
            .tail_mask = UINT32_MAX,
            .string = {[LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_CONSTANTS] = 16, [LP_P_CODE] = 24, [LP_P_LINES] = 40,
                      [LP_P_LOCALS] = 48, [LP_P_UPVALUES] = 56, [LP_P_SOURCE] = 64,
                      [LP_P_UPVALUE_COUNT] = 72, [LP_P_CONSTANT_COUNT] = 76, [LP_P_CODE_SIZE] = 80,
                      [LP_P_LINE_COUNT] = 84, [LP_P_CHILD_COUNT] = 88, [LP_P_LOCAL_COUNT] = 92,
                      [LP_P_DEFINED] = 96, [LP_P_LAST_DEFINED] = 100},
        },
        .global = {.allocator = 16, .white = 32, .objects = 40, .total = 120},
        .node = {.size = 40, .key = 16},
        .opcodes = {.bits = 6, .get_upvalue = 4, .get_global = 5, .get_field = 6, .get_method = 11,
                    .jump = 22, .call = 28, .tail_call = 29, .first_return = 30, .last_return = 30,
                    .for_loop = 31, .call_iterator = 33, .set_list = 34, .hasty = {10, 34, 36}},
        .upvalue_size = 8,
        .error_jump = 104,
        .first_white = 1,
        .main_has_next = true,
    },

    [LP_LUA_52] = {
        .name = "Lua 5.2",
        .banner = "$LuaVersion: Lua 5.2",
        .symbols = {"lua_pcallk"},
        .message = "Attempt to yield from outside a coroutine",
        .layout = {
            .closure = 24,
            .state = {[LP_L_STATUS] = 10, [LP_L_TOP] = 16, [LP_L_GLOBAL] = 24, [LP_L_CALL] = 32,
                      [LP_L_LAST] = 48, [LP_L_STACK] = 56},
            .call = {[LP_CI_FUNC] = 0, [LP_CI_PREVIOUS] = 16, [LP_CI_NEXT] = 24, [LP_CI_TAIL] = 34,
                     [LP_CI_EXTRA] = 40, [LP_CI_PC] = 56},
            .tail_mask = 1 << 6,
            .string = {[LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_CONSTANTS] = 16, [LP_P_CODE] = 24, [LP_P_LINES] = 40,
                      [LP_P_LOCALS] = 48, [LP_P_UPVALUES] = 56, [LP_P_SOURCE] = 72,
                      [LP_P_UPVALUE_COUNT] = 80, [LP_P_CONSTANT_COUNT] = 84, [LP_P_CODE_SIZE] = 88,
                      [LP_P_LINE_COUNT] = 92, [LP_P_CHILD_COUNT] = 96, [LP_P_LOCAL_COUNT] = 100,
                      [LP_P_DEFINED] = 104, [LP_P_LAST_DEFINED] = 108},
        },
        .amendments = {BEFORE(1, call[LP_CI_PC], 48),
                       BEFORE(1, call[LP_CI_EXTRA], 0)}, /* not every yield sets it */
        .global = {.total = 16, .debt = 24, .white = 84, .mode = 86, .objects = 96},
        .node = {.size = 40, .key = 16},
        .opcodes = {.bits = 6, .get_upvalue = 5, .get_upvalue_field = 6, .get_field = 7,
                    .set_upvalue_field = 8, .get_method = 12, .jump = 23, .call = 29,
                    .tail_call = 30, .first_return = 31, .last_return = 31, .extra_argument = 39},
        .upvalue_size = 16,
        .error_jump = -16,
        .stores_every_pc = true,
        .require_is_closure = true,
        .first_white = 1,
        .pause_phase = 5,
        .generational_mode = 2,
        .list_ends_in_registry = true,
        .resume_takes_from = true,
    },

    [LP_LUA_53] = {
        .name = "Lua 5.3",
        .banner = "$LuaVersion: Lua 5.3",
        .symbols = {"lua_rotate"},
        .message = "Number%s has no integer representation",
        .layout = {
            .closure = 24,
            .state = {[LP_L_STATUS] = 12, [LP_L_TOP] = 16, [LP_L_GLOBAL] = 24, [LP_L_CALL] = 32,
                      [LP_L_LAST] = 48, [LP_L_STACK] = 56},
            .call = {[LP_CI_FUNC] = 0, [LP_CI_PREVIOUS] = 16, [LP_CI_NEXT] = 24, [LP_CI_PC] = 40,
                     [LP_CI_EXTRA] = 56, [LP_CI_TAIL] = 66},
            .tail_mask = 1 << 5,
            .string = {[LP_STR_SHORT_LENGTH] = 11, [LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_UPVALUE_COUNT] = 16, [LP_P_CONSTANT_COUNT] = 20, [LP_P_CODE_SIZE] = 24,
                      [LP_P_LINE_COUNT] = 28, [LP_P_CHILD_COUNT] = 32, [LP_P_LOCAL_COUNT] = 36,
                      [LP_P_DEFINED] = 40, [LP_P_LAST_DEFINED] = 44, [LP_P_CONSTANTS] = 48,
                      [LP_P_CODE] = 56, [LP_P_LINES] = 72, [LP_P_LOCALS] = 80, [LP_P_UPVALUES] = 88,
                      [LP_P_SOURCE] = 104},
        },
        .amendments = {BEFORE(2, state[LP_L_STATUS], 10),
                       BEFORE(1, string[LP_STR_SHORT_LENGTH], 0)},
        .global = {.total = 16, .debt = 24, .white = 84, .objects = 88},
        .node = {.size = 32, .key = 16},
        .opcodes = {.bits = 6, .get_upvalue = 5, .get_upvalue_field = 6, .get_field = 7,
                    .set_upvalue_field = 8, .get_method = 12, .jump = 30, .call = 36,
                    .tail_call = 37, .first_return = 38, .last_return = 38, .extra_argument = 46},
        .upvalue_size = 16,
        .error_jump = -8,
        .integer_tag = LP_T_NUMBER | 16,
        .stores_every_pc = true,
        .require_is_closure = true,
        .first_white = 1,
        .pause_phase = 7,
        .list_ends_in_registry = true,
        .resume_takes_from = true,
        .continuation_has_context = true,
    },

    [LP_LUA_54] = {
        .name = "Lua 5.4",
        .banner = "$LuaVersion: Lua 5.4",
        .symbols = {"lua_newuserdatauv"},
        .message = "Variable '%s' got a non-closable value",
        .layout = {
            .closure = 24,
            .state = {[LP_L_STATUS] = 10, [LP_L_TOP] = 16, [LP_L_GLOBAL] = 24, [LP_L_CALL] = 32,
                      [LP_L_LAST] = 40, [LP_L_STACK] = 48},
            .call = {[LP_CI_FUNC] = 0, [LP_CI_PREVIOUS] = 16, [LP_CI_NEXT] = 24, [LP_CI_PC] = 32,
                     [LP_CI_TAIL] = 60},
            .tail_mask = 1 << 21,
            .string = {[LP_STR_SHORT_LENGTH] = 11, [LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_UPVALUE_COUNT] = 16, [LP_P_CONSTANT_COUNT] = 20, [LP_P_CODE_SIZE] = 24,
                      [LP_P_LINE_COUNT] = 28, [LP_P_CHILD_COUNT] = 32, [LP_P_LOCAL_COUNT] = 36,
                      [LP_P_ANCHOR_COUNT] = 40, [LP_P_DEFINED] = 44, [LP_P_LAST_DEFINED] = 48,
                      [LP_P_CONSTANTS] = 56, [LP_P_CODE] = 64, [LP_P_UPVALUES] = 80,
                      [LP_P_LINES] = 88, [LP_P_ANCHORS] = 96, [LP_P_LOCALS] = 104,
                      [LP_P_SOURCE] = 112},
        },
        .amendments = {BEFORE(2, tail_mask, 1 << 20)},
        .global = {.total = 16, .debt = 24, .major = 32, .white = 100, .mode = 102, .objects = 112},
        .node = {.size = 24, .key_tag = 9, .key = 16},
        .opcodes = {.bits = 7, .load_integer = 1, .load_float = 2, .get_upvalue = 9,
                    .get_upvalue_field = 11, .get_field = 14, .set_upvalue_field = 15,
                    .get_method = 20, .add_immediate = 21, .jump = 56,
                    .first_compare_immediate = 61, .last_compare_immediate = 65, .call = 68,
                    .tail_call = 69, .first_return = 70, .last_return = 72, .for_loop = 73,
                    .call_iterator = 76, .extra_argument = 82, .hasty = {19, 78}},
        .upvalue_size = 16,
        .error_jump = -8,
        .integer_tag = LP_T_NUMBER,
        .chunk_has_header = true,
        .require_is_closure = true,
        .first_white = 8,
        .pause_phase = 8,
        .generational_mode = 1,
        .resume_takes_from = true,
        .continuation_has_context = true,
        .gethook_gives_only_nil = true,
    },

    [LP_LUA_55] = {
        .name = "Lua 5.5",
        .banner = "$LuaVersion: Lua 5.5",
        .symbols = {"luaL_openselectedlibs"},
        .message = "Global '%s' already defined",
        .layout = {
            .closure = 24,
            .state = {[LP_L_STATUS] = 11, [LP_L_TOP] = 16, [LP_L_GLOBAL] = 24, [LP_L_CALL] = 32,
                      [LP_L_LAST] = 40, [LP_L_STACK] = 48},
            .call = {[LP_CI_FUNC] = 0, [LP_CI_PREVIOUS] = 16, [LP_CI_NEXT] = 24, [LP_CI_PC] = 32,
                     [LP_CI_TAIL] = 60},
            .tail_mask = 1 << 22,
            .string = {[LP_STR_SHORT_LENGTH] = 11, [LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_UPVALUE_COUNT] = 16, [LP_P_CONSTANT_COUNT] = 20, [LP_P_CODE_SIZE] = 24,
                      [LP_P_LINE_COUNT] = 28, [LP_P_CHILD_COUNT] = 32, [LP_P_LOCAL_COUNT] = 36,
                      [LP_P_ANCHOR_COUNT] = 40, [LP_P_DEFINED] = 44, [LP_P_LAST_DEFINED] = 48,
                      [LP_P_CONSTANTS] = 56, [LP_P_CODE] = 64, [LP_P_UPVALUES] = 80,
                      [LP_P_LINES] = 88, [LP_P_ANCHORS] = 96, [LP_P_LOCALS] = 104,
                      [LP_P_SOURCE] = 112},
        },
        .global = {.total = 16, .debt = 24, .major = 40, .white = 106, .mode = 108, .objects = 112},
        .node = {.size = 24, .key_tag = 9, .key = 16},
        .opcodes = {.bits = 7, .load_integer = 1, .load_float = 2, .get_upvalue = 9,
                    .get_upvalue_field = 11, .get_field = 14, .set_upvalue_field = 15,
                    .get_method = 20, .add_immediate = 21, .jump = 56,
                    .first_compare_immediate = 61, .last_compare_immediate = 65, .call = 68,
                    .tail_call = 69, .first_return = 70, .last_return = 72, .for_loop = 73,
                    .call_iterator = 76, .extra_argument = 84, .hasty = {19, 78}, .method_is_constant = true},
        .upvalue_size = 16,
        .error_jump = -8,
        .integer_tag = LP_T_NUMBER,
        .long_string_is_indirect = true,
        .array_grows_down = true,
        .chunk_has_header = true,
        .require_is_closure = true,
        .first_white = 8,
        .pause_phase = 8,
        .generational_mode = 1,
        .debt_is_subtracted = true,
        .main_is_in_global = true,
        .resume_takes_from = true,
        .continuation_has_context = true,
        .gethook_gives_only_nil = true,
    },

    [LP_LUA_JIT] = {
        .name = "LuaJIT 2",
        .banner = "LuaJIT 2.",
        .symbols = {"luaJIT_setmode"},
        .message = "Attempt to yield across C-call",
        .layout = {
            .closure = 32,
            .state = {[LP_L_STATUS] = 11, [LP_L_GLOBAL] = 16, [LP_L_CALL] = 32, [LP_L_TOP] = 40,
                      [LP_L_LAST] = 48, [LP_L_STACK] = 56},
            .string = {[LP_STR_LENGTH] = 20, [LP_STR_TEXT] = 24},
            .proto = {[LP_P_CODE_SIZE] = 12, [LP_P_CONSTANTS] = 32, [LP_P_CONSTANT_COUNT] = 48,
                      [LP_P_UPVALUE_COUNT] = 60, [LP_P_CHILD_COUNT] = 61, [LP_P_SOURCE] = 64,
                      [LP_P_DEFINED] = 72, [LP_P_LAST_DEFINED] = 76, [LP_P_LINES] = 80,
                      [LP_P_UPVALUES] = 88, [LP_P_LOCALS] = 96, [LP_P_CODE] = 104},
        },
        .node = {.size = 24, .key = 8},
        .chunk_has_header = true,
        .hides_running_frame = true,
        .first_white = 1,
        .has_own_allocator = true,
        .lacks_ident = true,
        .resumes_in_assembly = true,
    },
};

static const struct lp_lua_layout narrow_jit = {
    .family = LP_LUA_JIT,
    .reference = 4,
    .closure = 16,
    .state = {[LP_L_STATUS] = 7, [LP_L_GLOBAL] = 8, [LP_L_CALL] = 16, [LP_L_TOP] = 24,
              [LP_L_LAST] = 32, [LP_L_STACK] = 36},
    .string = {[LP_STR_LENGTH] = 16, [LP_STR_TEXT] = 20},
    .proto = {[LP_P_CODE_SIZE] = 8, [LP_P_CONSTANTS] = 16, [LP_P_CONSTANT_COUNT] = 24,
              [LP_P_UPVALUE_COUNT] = 36, [LP_P_CHILD_COUNT] = 37, [LP_P_SOURCE] = 40,
              [LP_P_DEFINED] = 44, [LP_P_LAST_DEFINED] = 48, [LP_P_LINES] = 52,
              [LP_P_UPVALUES] = 56, [LP_P_LOCALS] = 60, [LP_P_CODE] = 64},
};

/* Each has the form since 2020, the one before, those of Tarantool 2.6, 2.8 and from 2.11, and
 * Debian 11's, which adds a table of light userdata to the one before 2020. */
static const struct lp_global_fields wide_jit_globals[LP_JIT_GLOBAL_FORMS] = {
    {.total = 16, .white = 32, .objects = 40, .vm_state = 184, .main_thread = 192},
    {.allocator = 16, .total = 32, .white = 48, .objects = 56, .vm_state = 128, .main_thread = 200},
    {.allocator = 48, .total = 64, .white = 80, .objects = 88, .vm_state = 160, .main_thread = 232},
    {.allocator = 64, .total = 80, .white = 96, .objects = 104, .vm_state = 432, .main_thread = 328,
     .current = 472, .trace_base = 488, .has_more_vm_states = true},
    {.allocator = 64, .total = 80, .white = 96, .objects = 104, .vm_state = 440, .main_thread = 336,
     .current = 480, .trace_base = 496, .has_more_vm_states = true},
    {.allocator = 16, .total = 32, .white = 48, .objects = 56, .vm_state = 136, .main_thread = 208},
};
static const struct lp_global_fields narrow_jit_globals[LP_JIT_GLOBAL_FORMS] = {
    {.total = 16, .white = 24, .objects = 32, .vm_state = 136, .main_thread = 140},
    {.allocator = 16, .total = 32, .white = 40, .objects = 48, .vm_state = 88, .main_thread = 128},
    {.allocator = 48, .total = 64, .white = 72, .objects = 80, .vm_state = 120, .main_thread = 160},
    {.allocator = 64, .total = 80, .white = 88, .objects = 96, .vm_state = 344, .main_thread = 264,
     .current = 384, .trace_base = 392, .has_more_vm_states = true},
    {.allocator = 64, .total = 80, .white = 88, .objects = 96, .vm_state = 352, .main_thread = 272,
     .current = 392, .trace_base = 400, .has_more_vm_states = true},
    {.allocator = 16, .total = 32, .white = 40, .objects = 48, .vm_state = 92, .main_thread = 132},
};
// clang-format on

struct lp_lua_layout lp_lua_stock_layout(enum lp_lua_family family, unsigned release) {
    struct lp_lua_layout layout = lp_lua_traits[family].layout;
    layout.family = family;
    layout.reference = 8;
    for (int i = 0; i < LP_FAMILY_AMENDMENTS; i++) {
        const struct lp_lua_amendment *amendment = &lp_lua_traits[family].amendments[i];
        if (release < amendment->release)
            memcpy((char *)&layout + amendment->offset, &amendment->value, amendment->size);
    }
    return layout;
}

struct lp_lua_layout lp_lua_narrow_jit_layout(void) {
    return narrow_jit;
}

const struct lp_global_fields *lp_jit_global_fields(const struct lp_lua_layout *layout) {
    return layout->reference == 4 ? narrow_jit_globals : wide_jit_globals;
}
