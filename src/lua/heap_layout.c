/* heap_layout.c: what sizeof and offsetof give with the headers of each release. */
#include "src/lua/heap_layout.h"

// clang-format off
#define PUC_KINDS(proto, upvalue) \
    {[4] = LP_OBJECT_STRING, [5] = LP_OBJECT_TABLE, [6] = LP_OBJECT_FUNCTION, \
     [7] = LP_OBJECT_USERDATA, [8] = LP_OBJECT_THREAD, [proto] = LP_OBJECT_PROTO, \
     [upvalue] = LP_OBJECT_UPVALUE}
#define JIT_KINDS \
    {[4] = LP_OBJECT_STRING, [5] = LP_OBJECT_UPVALUE, [6] = LP_OBJECT_THREAD, \
     [7] = LP_OBJECT_PROTO, [8] = LP_OBJECT_FUNCTION, [9] = LP_OBJECT_TRACE, \
     [10] = LP_OBJECT_CDATA, [11] = LP_OBJECT_TABLE, [12] = LP_OBJECT_USERDATA}
#define TABLE_51 {.size = 64, .node_count = 11, .metatable = 16, .array = 24, .nodes = 32, \
                  .array_count = 56}
#define TABLE_53 .size = 56, .node_count = 11, .array_count = 12, .array = 16, .nodes = 24, \
                 .metatable = 40

static const struct lp_heap_layout stock[LP_LUA_FAMILIES] = {
    [LP_LUA_51] = {
        .kinds = PUC_KINDS(9, 10),
        .tags_are_types = true,
        .table = TABLE_51,
        .closure = {.is_c = 10, .environment = 24, .upvalues = 40},
        .upvalue = {.size = 40, .value = 16},
        .userdata = {.size = 40, .metatable = 16, .environment = 24, .length = 32},
        .proto = {.size = 120, .line_size = 4},
        .thread = {.size = 184, .call_size = 40, .spare_slots = 6, .base = 24, .environment = 56},
        .roots = {.size = 432, .strings = 0, .string_count = 12, .objects = 40, .finalizing = 80,
                  .buffer = 104, .registry = 160, .main_thread = 176, .metatables = 224}},
    [LP_LUA_52] = {
        .kinds = PUC_KINDS(9, 10),
        .has_ephemerons = true,
        .table = {TABLE_53},
        .closure = {.upvalues = 32},
        .upvalue = {.size = 40, .value = 16},
        .userdata = {.size = 40, .metatable = 16, .user_table = 24, .length = 32},
        .proto = {.size = 128, .line_size = 4},
        .thread = {.size = 208, .call_size = 80, .spare_slots = 5, .base = 8},
        .roots = {.size = 496, .strings = 48, .string_count = 60, .registry = 64, .objects = 96,
                  .finalizable = 104, .finalizing = 168, .buffer = 232, .main_thread = 264,
                  .metatables = 424}},
    [LP_LUA_53] = {
        .kinds = PUC_KINDS(9, 0),
        .has_ephemerons = true,
        .table = {TABLE_53},
        .closure = {.upvalues = 32},
        .upvalue = {.size = 32, .value = 0, .users = 8},
        .userdata = {.size = 40, .value_tag = 10, .metatable = 16, .length = 24, .value = 32},
        .proto = {.size = 120, .line_size = 4},
        .thread = {.size = 216, .call_size = 72, .spare_slots = 5, .base = 8},
        .roots = {.size = 1336, .strings = 48, .string_count = 60, .registry = 64, .objects = 88,
                  .finalizable = 104, .finalizing = 152, .fixed = 160, .main_thread = 200,
                  .metatables = 416}},
    [LP_LUA_54] = {
        .kinds = PUC_KINDS(10, 9),
        .has_ephemerons = true,
        .table = {TABLE_53, .rounds_up = 10},
        .closure = {.upvalues = 32},
        .upvalue = {.size = 40, .value = 16},
        .userdata = {.size = 32, .value_count = 10, .length = 16, .metatable = 24, .values = 40},
        .proto = {.size = 128, .line_size = 1},
        .thread = {.size = 208, .call_size = 64, .spare_slots = 5},
        .roots = {.size = 1416, .strings = 48, .string_count = 60, .registry = 64, .objects = 112,
                  .finalizable = 128, .finalizing = 176, .fixed = 184, .main_thread = 264,
                  .metatables = 480}},
    [LP_LUA_55] = {
        .kinds = PUC_KINDS(10, 9),
        .has_ephemerons = true,
        .has_split_array = true,
        .table = {.size = 48, .node_count = 11, .array_count = 12, .array = 16, .nodes = 24,
                  .metatable = 32, .lacks_nodes = 10},
        .closure = {.upvalues = 32},
        .upvalue = {.size = 40, .value = 16},
        .userdata = {.size = 32, .value_count = 10, .length = 16, .metatable = 24, .values = 40},
        .proto = {.size = 128, .line_size = 1, .flags = 11},
        .thread = {.size = 216, .call_size = 64, .spare_slots = 5},
        .roots = {.size = 1408, .strings = 48, .string_count = 60, .registry = 64, .objects = 112,
                  .finalizable = 128, .finalizing = 176, .fixed = 184, .metatables = 472}},
    [LP_LUA_JIT] = {
        .kinds = JIT_KINDS, .text_unit = 4,
        .table = {.size = 64, .inline_count = 11, .array = 16, .metatable = 32, .nodes = 40,
                  .array_count = 48, .node_count = 52},
        .closure = {.is_c = 10, .environment = 16, .upvalues = 40},
        .upvalue = {.size = 48, .value = 32},
        .userdata = {.size = 48, .type = 10, .environment = 16, .length = 24, .metatable = 32},
        .proto = {.total = 56},
        .thread = {.size = 96, .spare_slots = 8, .environment = 16},
        .cdata = {.size = 16, .type = 10, .type_size = 24},
        .trace = {.size = 120, .snapshots = 10, .end = 12, .code = 32, .first = 40, .entries = 44,
                  .proto = 64, .snapshot_size = 12, .entry_count_size = 4},
        .roots = {.size = 6144, .objects = 40, .finalizing = 80, .strings = 152,
                  .string_count = 160, .main_thread = 192, .buffer = 200, .registry = 272}},
};

static const struct lp_heap_layout narrow_jit = {
    .kinds = JIT_KINDS, .text_unit = 4,
    .table = {.size = 32, .inline_count = 7, .array = 8, .metatable = 16, .nodes = 20,
              .array_count = 24, .node_count = 28},
    .closure = {.is_c = 6, .environment = 8, .upvalues = 20},
    .upvalue = {.size = 24, .value = 16},
    .userdata = {.size = 24, .type = 6, .environment = 8, .length = 12, .metatable = 16},
    .proto = {.total = 32},
    .thread = {.size = 64, .spare_slots = 6, .environment = 8},
    .cdata = {.size = 8, .type = 6, .type_size = 16},
    .trace = {.size = 96, .snapshots = 6, .end = 8, .code = 16, .first = 24, .entries = 28,
              .proto = 48, .snapshot_size = 12, .entry_count_size = 4},
    .roots = {.size = 5352, .objects = 32, .finalizing = 52, .strings = 104, .string_count = 112,
              .main_thread = 140, .buffer = 144, .registry = 216}};

/* LuaJIT before 2020, that of Tarantool 2.6, 2.8 and from 2.11, and Debian 11's; each with GC64 and
 * without. */
static const struct lp_root_layout old_jit_roots[] = {
    {.size = 6096, .strings = 0, .string_count = 8, .objects = 56, .finalizing = 96, .buffer = 136,
     .main_thread = 200, .registry = 208},
    {.size = 5288, .strings = 0, .string_count = 8, .objects = 48, .finalizing = 68, .buffer = 92,
     .main_thread = 128, .registry = 136},
    {.size = 6128, .strings = 0, .string_count = 8, .objects = 88, .finalizing = 128, .buffer = 168,
     .main_thread = 232, .registry = 240},
    {.size = 5320, .strings = 0, .string_count = 8, .objects = 80, .finalizing = 100, .buffer = 124,
     .main_thread = 160, .registry = 168},
    {.size = 6232, .strings = 0, .string_count = 8, .objects = 104, .finalizing = 144, .buffer = 264,
     .main_thread = 328, .registry = 336},
    {.size = 5424, .strings = 0, .string_count = 8, .objects = 96, .finalizing = 116, .buffer = 224,
     .main_thread = 264, .registry = 272},
    {.size = 6264, .strings = 0, .string_count = 8, .objects = 104, .finalizing = 144, .buffer = 272,
     .main_thread = 336, .registry = 344},
    {.size = 5456, .strings = 0, .string_count = 8, .objects = 96, .finalizing = 116, .buffer = 232,
     .main_thread = 272, .registry = 280},
    {.size = 6104, .strings = 0, .string_count = 8, .objects = 56, .finalizing = 96, .buffer = 144,
     .main_thread = 208, .registry = 216},
    {.size = 5288, .strings = 0, .string_count = 8, .objects = 48, .finalizing = 68, .buffer = 96,
     .main_thread = 132, .registry = 136}};

static const struct lp_table_layout table_before_524 = TABLE_51;

/* Redis adds an int, which makes a table read-only. */
static const struct lp_table_layout redis_table = {
    .size = 72, .node_count = 16, .metatable = 24, .array = 32, .nodes = 40, .array_count = 64};
// clang-format on

static bool make_old_jit(struct lp_lua_layout *layout, unsigned form,
                         struct lp_heap_layout *guess) {
    if (form >= sizeof old_jit_roots / sizeof *old_jit_roots / 2) return false;
    bool narrow = layout->reference == 4;
    guess->roots = old_jit_roots[2 * form + narrow];
    guess->text_unit = 1;
    guess->trace.snapshots = guess->trace.entries;
    guess->trace.entries += 2;
    guess->trace.entry_count_size = 2;
    guess->trace.snapshot_size = 8;
    layout->string[LP_STR_LENGTH] = narrow ? 12 : 16;
    layout->string[LP_STR_TEXT] = narrow ? 16 : 24;
    return true;
}

static void move_main_thread(struct lp_root_layout *roots, int distance) {
    roots->main_thread = (uint16_t)(roots->main_thread + distance);
    roots->metatables = (uint16_t)(roots->metatables + distance);
}

bool lp_heap_layout_guess(struct lp_lua_layout *layout, unsigned number,
                          struct lp_heap_layout *guess) {
    *guess = layout->reference == 4 ? narrow_jit : stock[layout->family];
    if (number && lp_lua_is_jit(layout)) return make_old_jit(layout, number - 1, guess);
    if (number != 1) return number == 0;
    switch (layout->family) {
    case LP_LUA_51: guess->table = redis_table; return true;
    case LP_LUA_52: guess->table = table_before_524; return true;
    case LP_LUA_53: move_main_thread(&guess->roots, 24); return true; /* 5.3.0 */
    case LP_LUA_54:                                                   /* 5.4.0 */
        move_main_thread(&guess->roots, -8);
        guess->table.rounds_up = 9;
        return true;
    default: return false;
    }
}
