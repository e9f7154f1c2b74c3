/* call_site.c: names a callee from its caller's bytecode.
 *
 * A call takes its function from a register, and its arguments only use higher ones. So the last
 * instruction before the call that sets that register is the one that fetched the function.
 * For a computed callee, as in `(a or b)()`, that is the last alternative.
 */
#include "src/lua/function.h"
#include "src/lua/names.h"

#define MAX_LOOK_BACK 512
#define MAX_LOCALS 1024

enum action { OTHER, CALL, NO_REGISTER, MOVE, UPVALUE, CONSTANT };

struct instruction {
    enum action action;
    uint32_t target;  /* the register that it sets, or calls */
    uint32_t operand; /* a register, an upvalue or a constant, by `action` */
};

struct opcodes_51 {
    uint8_t upvalue, global, table_up, table, self, set_table_up, jump, call, extra;
};

/* 5.1 to 5.3: op:6 A:8 C:9 B:9. C is a constant if its top bit is set. */
static struct instruction decode_51(enum lp_lua_family family, uint32_t word) {
    static const struct opcodes_51 table[] = {[LP_LUA_51] = {4, 5, 6, 6, 11, 99, 22, 28, 99},
                                              [LP_LUA_52] = {5, 99, 6, 7, 12, 8, 23, 29, 39},
                                              [LP_LUA_53] = {5, 99, 6, 7, 12, 8, 30, 36, 46}};
    const struct opcodes_51 *codes = &table[family];
    uint32_t op = word & 63, a = word >> 6 & 255, c = word >> 14 & 511, b = word >> 23;
    if (op == 0) return (struct instruction){MOVE, a, b};
    if (op == codes->upvalue) return (struct instruction){UPVALUE, a, b};
    if (op == codes->global) return (struct instruction){CONSTANT, a, word >> 14};
    if ((op == codes->table_up || op == codes->table || op == codes->self) && c > 255)
        return (struct instruction){CONSTANT, a, c & 255};
    if (op - codes->jump <= 3 || op == codes->set_table_up || op == codes->extra)
        return (struct instruction){NO_REGISTER, 0, 0}; /* three comparisons follow the jump */
    return (struct instruction){op - codes->call <= 1 ? CALL : OTHER, a, 0};
}

/* 5.4 and 5.5: op:7 A:8 k:1 B:8 C:8. */
static struct instruction decode_54(enum lp_lua_family family, uint32_t word) {
    uint32_t op = word & 127, a = word >> 7 & 255, b = word >> 16 & 255, c = word >> 24;
    bool constant_method = op == 20 && (family == LP_LUA_55 || word >> 15 & 1);
    if (op == 0) return (struct instruction){MOVE, a, b};
    if (op == 9) return (struct instruction){UPVALUE, a, b};
    if (op == 11 || op == 14 || constant_method) return (struct instruction){CONSTANT, a, c};
    if (op == 56 || op == 15 || op == (family == LP_LUA_55 ? 84 : 82))
        return (struct instruction){NO_REGISTER, 0, 0};
    return (struct instruction){op == 68 || op == 69 ? CALL : OTHER, a, 0};
}

/* LuaJIT 2.1: op:8 A:8 C:8 B:8, where C and B together are D. */
static struct instruction decode_jit(uint32_t word) {
    uint32_t op = word & 255, a = word >> 8 & 255, d = word >> 16;
    if (op == 18) return (struct instruction){MOVE, a, d};
    if (op == 45) return (struct instruction){UPVALUE, a, d};
    if (op == 54 || op == 57) return (struct instruction){CONSTANT, a, op == 54 ? d : d & 255};
    if (op == 88 || op == 14 || op == 15) return (struct instruction){NO_REGISTER, 0, 0};
    return (struct instruction){op >= 65 && op <= 68 ? CALL : OTHER, a, 0};
}

struct site {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory;
    struct lp_lua_function function;
};

static struct instruction decode(const struct site *site, int32_t position) {
    uint32_t word = lp_peek(site->memory, site->function.code + 4 * (uint64_t)position, 4);
    enum lp_lua_family family = site->layout->family;
    if (family == LP_LUA_JIT) return decode_jit(word);
    return family >= LP_LUA_54 ? decode_54(family, word) : decode_51(family, word);
}

static uint64_t array(const struct site *site, int field) {
    return lp_lua_reference(site->layout, site->memory,
                            site->function.proto + site->layout->proto[field]);
}

static uint32_t length(const struct site *site, int field) {
    return lp_peek(site->memory, site->function.proto + site->layout->proto[field], 4);
}

static uint64_t text_at(const struct site *site, uint64_t reference) {
    return lp_lua_text(site->layout, site->memory,
                       lp_lua_reference(site->layout, site->memory, reference));
}

/* Locals are {name, first position, end position}; the nth live one is in register n. */
static uint64_t puc_name(const struct site *site, struct instruction fetch, int32_t position) {
    uint64_t index = fetch.operand;
    if (fetch.action == CONSTANT) {
        uint64_t constant = array(site, LP_P_CONSTANTS) + index * LP_VALUE_SIZE;
        bool is_string = (lp_peek(site->memory, constant + 8, 1) & 15) == LP_T_STRING;
        return index < length(site, LP_P_CONSTANT_COUNT) && is_string ? text_at(site, constant) : 0;
    }
    if (fetch.action == UPVALUE) {
        if (index >= length(site, LP_P_UPVALUE_COUNT)) return 0;
        return text_at(site, array(site, LP_P_UPVALUES) +
                                 index * (site->layout->family == LP_LUA_51 ? 8 : 16));
    }
    uint64_t local = array(site, LP_P_LOCALS), count = length(site, LP_P_LOCAL_COUNT);
    for (uint64_t i = 0; i < count && i < MAX_LOCALS; i++, local += 16) {
        if (lp_peek_int(site->memory, local + 8) > position) break;
        if (position < lp_peek_int(site->memory, local + 12) && index-- == 0)
            return text_at(site, local);
    }
    return 0;
}

static uint64_t after_text(struct lp_memory *memory, uint64_t at) {
    for (int i = 0; i < 256 && lp_peek(memory, at, 1); i++) at++;
    return at + 1;
}

static uint64_t take_leb128(struct lp_memory *memory, uint64_t *at) {
    uint64_t value = 0, byte = 0x80;
    for (int shift = 0; shift < 35 && byte & 0x80; shift += 7) {
        byte = lp_peek(memory, (*at)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

/* Each local is a text, or one small byte for a loop's own, then its start and extent. */
static uint64_t jit_local_name(const struct site *site, uint64_t slot, uint64_t position) {
    uint64_t at = array(site, LP_P_LOCALS), start = 0;
    for (int i = 0; at && i < MAX_LOCALS; i++) {
        uint64_t name = at, first = lp_peek(site->memory, at, 1);
        if (first == 0) break;
        at = first < ' ' ? at + 1 : after_text(site->memory, at);
        start += take_leb128(site->memory, &at);
        if (start > position) break;
        if (position < start + take_leb128(site->memory, &at) && slot-- == 0)
            return first < ' ' ? 0 : name;
    }
    return 0;
}

static uint64_t jit_name(const struct site *site, struct instruction fetch, int32_t position) {
    uint64_t index = fetch.operand;
    if (fetch.action == MOVE) return jit_local_name(site, index, (uint64_t)position);
    if (fetch.action == CONSTANT) /* objects lie below the numbers, in reverse */
        return text_at(site, array(site, LP_P_CONSTANTS) - (index + 1) * site->layout->reference);
    uint64_t name = array(site, LP_P_UPVALUES);
    if (!name || index >= (length(site, LP_P_UPVALUE_COUNT) & 255)) return 0;
    while (index--) name = after_text(site->memory, name);
    return name;
}

static uint64_t callee_name(const struct site *site, int32_t position) {
    struct instruction call = decode(site, position);
    if (call.action != CALL) return 0;
    for (int32_t at = position - 1; at >= 0 && position - at <= MAX_LOOK_BACK; at--) {
        struct instruction fetch = decode(site, at);
        if (fetch.action == NO_REGISTER || fetch.target != call.target) continue;
        if (fetch.action == OTHER || fetch.action == CALL) return 0;
        return (site->layout->family == LP_LUA_JIT ? jit_name : puc_name)(site, fetch, at);
    }
    return 0;
}

void lp_lua_call_site_name(const struct lp_lua_layout *layout, struct lp_memory *memory,
                           struct lp_lua_frame callee, struct lp_lua_frame caller, char *out,
                           size_t size) {
    struct site site = {.layout = layout, .memory = memory};
    out[0] = '\0';
    if (caller.kind != LP_FRAME_LUA) return;
    /* After a tail call the site names a function that has gone. LuaJIT keeps no such mark. */
    if (callee.call && callee.kind == LP_FRAME_LUA &&
        lp_peek(memory, callee.call + layout->call[LP_CI_TAIL], 4) & layout->tail_mask)
        return;
    if (!lp_lua_function(layout, memory, caller.function, &site.function)) return;
    int32_t position = lp_lua_position(&site.function, caller.pc);
    if (position >= 0) lp_peek_text(memory, callee_name(&site, position), out, size);
}
