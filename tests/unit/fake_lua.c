#include "tests/unit/fake_lua.h"

#include "tests/unit/unit.h"

#define LONGEST_SHORT_STRING 40
#define SLOT UINT64_C(16)

/* What differs between releases. Each structure's fields are offsets. */
struct release {
    enum lp_lua_family family;
    struct {
        unsigned status, stack_last, stack, base_ci;
    } state;
    struct {
        unsigned savedpc, extra;
    } call;
    struct {
        unsigned linedefined, k, code, upvalues, lineinfo, source;
    } proto;
    unsigned node_size, node_key_tag;
    uint32_t get_upvalue, get_field, call_it, leave; /* instructions on register 0 */
};

// clang-format off
static const struct release releases[] = {
    {LP_LUA_53, {12, 48, 56, 96}, {40, 56}, {40, 48, 56, 88, 72, 104}, 32, 24, 5, 7 | 256 << 14, 36, 38},
    {LP_LUA_54, {10, 40, 48, 96}, {32, 0}, {44, 56, 64, 80, 88, 112}, 24, 9, 9, 14, 68, 71},
    {LP_LUA_55, {11, 40, 48, 96}, {32, 0}, {44, 56, 64, 80, 88, 112}, 24, 9, 9, 14, 68, 71},
};
// clang-format on

static bool read_checked(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    const struct fake_lua *lua = (const struct fake_lua *)memory;
    uint64_t offset = address - FAKE_BASE;
    if (offset > sizeof lua->bytes || size > sizeof lua->bytes - offset) return false;
    memcpy(out, lua->bytes + offset, size);
    return true;
}

/* Leaves room for any insertion. */
static uint64_t allocate(struct fake_lua *lua, size_t size) {
    uint64_t address = FAKE_BASE + lua->used;
    lua->used += (size + lua->insertion.size + 15) / 16 * 16;
    EXPECT(lua->used <= sizeof lua->bytes, "the fake Lua is too big");
    return address;
}

static void store(struct fake_lua *lua, uint64_t address, size_t size, uint64_t value) {
    memcpy(lua->bytes + (address - FAKE_BASE), &value, size);
}

static uint64_t copy_in(struct fake_lua *lua, const void *bytes, size_t size) {
    uint64_t address = allocate(lua, size);
    memcpy(lua->bytes + (address - FAKE_BASE), bytes, size);
    return address;
}

/* Where a field of `size` bytes is after the insertion. Pointers stay aligned. */
static unsigned moved(const struct fake_lua *lua, enum structure structure, unsigned offset,
                      size_t size) {
    if (lua->insertion.structure != structure || offset < lua->insertion.at) return offset;
    return offset + (size == 8 ? (lua->insertion.size + 7) & ~7u : lua->insertion.size);
}

struct object {
    struct fake_lua *lua;
    enum structure structure;
    uint64_t address;
};

static void set(struct object object, unsigned offset, size_t size, uint64_t value) {
    store(object.lua, object.address + moved(object.lua, object.structure, offset, size), size,
          value);
}

static struct object new_object(struct fake_lua *lua, enum structure structure, size_t size,
                                unsigned type) {
    struct object object = {lua, structure, allocate(lua, size)};
    store(lua, object.address + 8, 1, type);
    return object;
}

static void set_value(struct fake_lua *lua, uint64_t slot, uint64_t value, unsigned tag) {
    store(lua, slot, 8, value);
    store(lua, slot + 8, 1, tag);
}

static uint64_t new_string(struct fake_lua *lua, const char *text) {
    size_t length = strlen(text);
    bool is_short = length <= LONGEST_SHORT_STRING;
    struct object string = new_object(lua, STRING, 32 + length, is_short ? 4 : 20);
    set(string, 11, 1, is_short ? length : 0xff);
    set(string, 12, 4, 0x9e3779b9); /* the hash */
    if (!is_short) set(string, 16, 8, length);
    if (!is_short && lua->release->family == LP_LUA_55)
        set(string, 24, 8, copy_in(lua, text, length + 1));
    else
        memcpy(lua->bytes + (string.address - FAKE_BASE) + moved(lua, STRING, 24, 8), text, length);
    return string.address;
}

static uint64_t new_lines(struct fake_lua *lua, int32_t defined, int32_t line) {
    int8_t deltas[] = {(int8_t)(line - defined), 0, 0, 0, 2};
    int32_t lines[] = {line, line, line, line, line + 2};
    return lua->release->family == LP_LUA_53 ? copy_in(lua, lines, sizeof lines)
                                             : copy_in(lua, deltas, sizeof deltas);
}

struct function {
    uint64_t closure, code;
};

/* Its code calls its upvalue "step", then the field "yield", both on `line`, and returns. */
static struct function new_function(struct fake_lua *lua, int32_t defined, int32_t line) {
    const struct release *release = lua->release;
    uint32_t words[] = {release->get_upvalue, release->call_it, release->get_field,
                        release->call_it, release->leave};
    uint64_t code = copy_in(lua, words, sizeof words);
    uint64_t constant[] = {new_string(lua, "yield"), 0x44},
             upvalue[] = {new_string(lua, "step"), 0};
    struct object proto = new_object(lua, PROTO, 136, release->family == LP_LUA_53 ? 9 : 10);
    struct object closure = new_object(lua, CLOSURE, 40, 6);
    set(proto, 16, 4, 1); /* the numbers of upvalues, constants, instructions and lines */
    set(proto, 20, 4, 1);
    set(proto, 24, 4, LP_COUNT(words));
    set(proto, 28, 4, LP_COUNT(words));
    set(proto, release->proto.linedefined, 4, (uint32_t)defined);
    set(proto, release->proto.linedefined + 4, 4, (uint32_t)line + 2);
    set(proto, release->proto.k, 8, copy_in(lua, constant, sizeof constant));
    set(proto, release->proto.code, 8, code);
    set(proto, release->proto.upvalues, 8, copy_in(lua, upvalue, sizeof upvalue));
    set(proto, release->proto.lineinfo, 8, new_lines(lua, defined, line));
    set(proto, release->proto.source, 8, new_string(lua, lua->chunk_name));
    set(closure, 24, 8, proto.address);
    return (struct function){closure.address, code};
}

/* A table of one entry. */
static uint64_t new_table(struct fake_lua *lua, const char *key, uint64_t value, unsigned tag) {
    uint64_t table = allocate(lua, 56), node = allocate(lua, lua->release->node_size);
    set_value(lua, node, value, tag);
    store(lua, node + 16, 8, new_string(lua, key));
    store(lua, node + lua->release->node_key_tag, 1, 0x44);
    store(lua, table + 8, 1, 5);
    store(lua, table + 24, 8, node);
    return table;
}

static uint64_t new_global_state(struct fake_lua *lua) {
    uint64_t global = allocate(lua, 512), module = new_table(lua, "yield", FAKE_YIELD, 0x16);
    uint64_t registry = new_table(lua, "_LOADED", new_table(lua, "coroutine", module, 0x45), 0x45);
    store(lua, global, 8, 0x402000); /* the allocator */
    set_value(lua, global + 64, registry, 0x45);
    return global;
}

static struct object push_call(struct object previous, uint64_t slot, uint64_t pc) {
    struct object call = {previous.lua, CALL_INFO, allocate(previous.lua, 72)};
    set(call, 0, 8, slot);
    set(call, 8, 8, slot + 3 * SLOT);
    set(call, 16, 8, previous.address);
    set(call, call.lua->release->call.savedpc, 8, pc);
    set(previous, 24, 8, call.address);
    return call;
}

/* Returns the last CallInfo. Each frame has two slots. */
static uint64_t push_frames(struct object call, uint64_t stack, unsigned steps) {
    struct fake_lua *lua = call.lua;
    struct function body = new_function(lua, 10, 12), step = new_function(lua, 20, 23);
    uint64_t slot = stack + SLOT;
    set(call, 0, 8, stack);
    for (unsigned i = 0; i <= steps; i++, slot += 2 * SLOT) {
        struct function function = i ? step : body;
        set_value(lua, slot, function.closure, 0x46);
        call = push_call(call, slot, function.code + (i == steps ? 16 : 8));
    }
    set_value(lua, slot, FAKE_YIELD, 0x16);
    unsigned extra = lua->release->call.extra; /* 5.3 moves `func` to just below what it yields */
    call = push_call(call, extra ? slot + SLOT : slot, 0);
    if (extra) set(call, extra, 8, slot - stack);
    return call.address;
}

struct fake_lua *fake_lua_new(enum lp_lua_family family, struct insertion insertion,
                              const char *chunk_name, unsigned steps) {
    struct fake_lua *lua = lp_alloc(sizeof *lua);
    const struct release *release = lua->release = &releases[family - LP_LUA_53];
    lua->memory.read = read_checked;
    lua->insertion = insertion;
    lua->chunk_name = chunk_name;
    struct object state = new_object(lua, STATE, 208, 8);
    uint64_t size = (2 * (uint64_t)steps + 40) * SLOT, stack = allocate(lua, size + 5 * SLOT);
    struct object first = {lua, CALL_INFO,
                           state.address + moved(lua, STATE, release->state.base_ci, 8)};
    set(state, release->state.status, 1, LP_LUA_YIELD);
    set(state, 16, 8, stack + size - 35 * SLOT);
    set(state, 24, 8, new_global_state(lua));
    set(state, 32, 8, push_frames(first, stack, steps));
    set(state, release->state.stack_last, 8, stack + size);
    set(state, release->state.stack, 8, stack);
    lua->state = state.address;
    return lua;
}
