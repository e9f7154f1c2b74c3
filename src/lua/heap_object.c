/* heap_object.c: the size and the references of every kind of object but tables and threads. */
#include "src/lua/bytecode.h"
#include "src/lua/heap_reading.h"

#define C_CLOSURE_TYPE 0x26 /* from 5.2 */

/* 5.5: a long string has a pointer to its bytes, and a negative short length that tells its form.
 */
enum { OWN_STRING = 0xff, FIXED_STRING = 0xfe, EXTERNAL_STRING = 0xfd };
#define EXTERNAL_STRING_FIELDS 16
#define FIXED_CODE 4 /* in a prototype's flags: the host owns its code */

/* LuaJIT. */
#define STRING_BUFFER 3             /* a userdata's type */
#define BORROWED_BYTES 6            /* in a string buffer's flags: it does not own its bytes */
#define VARIABLE_SIZE 0x80          /* in a cdata's mark: its size precedes it */
#define MAX_ATTRIBUTES 16           /* of a C type */
#define FIRST_FIXED_CONSTANT 0x7ffd /* in a trace */
enum { LAST_SIZED_C_TYPE = 5, C_ATTRIBUTE = 8 };
enum { OBJECT_CONSTANT = 24, POINTER_CONSTANT = 25, FIXED_POINTER_CONSTANT = 26 };
enum { FLOAT_CONSTANT = 28, WIDE_CONSTANT = 29 };

static uint64_t field(const struct lp_object_reading *reading, unsigned offset, size_t size) {
    return lp_peek(reading->memory, reading->address + offset, size);
}

/* Does nothing for the offset 0. */
static void visit_field(const struct lp_object_reading *reading, unsigned offset,
                        enum lp_object_kind kind, struct lp_heap_step step) {
    if (offset) lp_visit(reading, kind, lp_reference_at(reading, reading->address + offset), step);
}

static void visit_any(const struct lp_object_reading *reading, uint64_t address,
                      struct lp_heap_step step) {
    lp_visit(reading, lp_kind_at(reading->heap, reading->memory, address), address, step);
}

static bool visit_numbered(const struct lp_object_reading *reading, uint64_t first, uint64_t count,
                           enum lp_heap_step_kind kind) {
    uint64_t size = lp_lua_value_size(&reading->heap->layout);
    for (uint64_t i = 0; reading->visitor && i < count; i++)
        if (!lp_visit_value(reading, lp_value_at(reading, first + i * size),
                            lp_heap_step(kind, kind == LP_VIA_CONSTANT ? 0 : i + 1)))
            return false;
    return true;
}

uint64_t lp_lua_string_bytes(const struct lp_lua_heap *heap, struct lp_memory *memory,
                             uint64_t string, uint64_t *length) {
    const uint8_t *fields = heap->layout.string;
    if (fields[LP_STR_SHORT_LENGTH] && lp_peek(memory, string + 8, 1) == LP_T_STRING)
        *length = lp_peek(memory, string + fields[LP_STR_SHORT_LENGTH], 1);
    else
        *length = lp_peek(memory, string + fields[LP_STR_LENGTH], lp_heap_is_jit(heap) ? 4 : 8);
    return lp_lua_text(&heap->layout, memory, string);
}

static bool read_string(struct lp_object_reading *reading) {
    const struct lp_lua_heap *heap = reading->heap;
    uint64_t length, head = heap->layout.string[LP_STR_TEXT];
    uint64_t bytes = lp_lua_string_bytes(heap, reading->memory, reading->address, &length);
    char last;
    if (length >> 48 || !reading->memory->read(reading->memory, bytes + length, &last, 1) || last)
        return false;
    if (lp_heap_is_jit(heap))
        return lp_take_bytes(reading, head + ((length + heap->objects.text_unit) &
                                              -(uint64_t)heap->objects.text_unit));
    if (bytes == reading->address + head) return lp_take_bytes(reading, head + length + 1);
    switch (field(reading, heap->layout.string[LP_STR_SHORT_LENGTH], 1)) {
    case OWN_STRING: return lp_take_bytes(reading, head + 8 + length + 1);
    case FIXED_STRING: return lp_take_bytes(reading, head + 8);
    case EXTERNAL_STRING:
        reading->size.bytes = reading->size.external = length + 1;
        return lp_take_bytes(reading, head + 8 + EXTERNAL_STRING_FIELDS);
    default: return false;
    }
}

static bool is_c_closure(const struct lp_object_reading *reading) {
    unsigned flag = reading->heap->objects.closure.is_c;
    return flag ? field(reading, flag, 1) : field(reading, 8, 1) == C_CLOSURE_TYPE;
}

static void visit_lua_closure(const struct lp_object_reading *reading, unsigned count) {
    const struct lp_lua_heap *heap = reading->heap;
    struct lp_bytecode code = {&heap->layout, reading->memory};
    code.function.proto = lp_reference_at(reading, reading->address + heap->layout.closure);
    if (lp_heap_is_jit(heap)) code.function.proto -= heap->layout.proto[LP_P_CODE];
    lp_visit(reading, LP_OBJECT_PROTO, code.function.proto, lp_heap_step(LP_VIA_CODE, 0));
    for (unsigned i = 0; i < count; i++)
        visit_field(
            reading, heap->objects.closure.upvalues + i * heap->layout.reference, LP_OBJECT_UPVALUE,
            lp_heap_step(LP_VIA_UPVALUE, heap->wants_names ? lp_upvalue_name(&code, i) : 0));
}

static bool read_function(struct lp_object_reading *reading) {
    const struct lp_lua_heap *heap = reading->heap;
    uint64_t count = lp_lua_c_upvalue_count(&heap->layout, reading->memory, reading->address);
    visit_field(reading, heap->objects.closure.environment, LP_OBJECT_TABLE,
                lp_heap_step(LP_VIA_ENVIRONMENT, 0));
    if (is_c_closure(reading)) {
        uint64_t first = lp_lua_c_upvalues(&heap->layout, reading->address);
        return lp_take_bytes(reading,
                             first - reading->address + count * lp_lua_value_size(&heap->layout)) &&
               visit_numbered(reading, first, count, LP_VIA_C_UPVALUE);
    }
    if (!lp_take_bytes(reading, heap->objects.closure.upvalues + count * heap->layout.reference))
        return false;
    if (reading->visitor) visit_lua_closure(reading, (unsigned)count);
    return true;
}

static bool read_upvalue(struct lp_object_reading *reading) {
    const struct lp_heap_layout *layout = &reading->heap->objects;
    uint64_t value = lp_reference_at(reading, reading->address + layout->upvalue.value);
    return lp_take_bytes(reading, layout->upvalue.size) &&
           lp_visit_value(reading, lp_value_at(reading, value), lp_heap_step(LP_VIA_CELL, 0));
}

/* A string buffer is three pointers: to its cursor, its end and its start. Flags come next, and
 * then the object whose bytes it may have borrowed. */
static bool read_string_buffer(struct lp_object_reading *reading, unsigned buffer) {
    unsigned flags = buffer + 24, lender = flags + reading->heap->layout.reference;
    if (!(field(reading, flags, 1) & BORROWED_BYTES))
        return lp_take_bytes(reading,
                             field(reading, buffer + 8, 8) - field(reading, buffer + 16, 8));
    visit_any(reading, lp_reference_at(reading, reading->address + lender),
              lp_heap_step(LP_VIA_INTERNAL, 0));
    return true;
}

static bool read_userdata(struct lp_object_reading *reading) {
    const struct lp_lua_heap *heap = reading->heap;
    const __typeof__(heap->objects.userdata) *layout = &heap->objects.userdata;
    struct lp_heap_step first_value = lp_heap_step(LP_VIA_USER_VALUE, 1);
    if (!lp_take_bytes(reading, field(reading, layout->length, lp_heap_is_jit(heap) ? 4 : 8)) ||
        !lp_take_bytes(reading, layout->size))
        return false;
    visit_field(reading, layout->metatable, LP_OBJECT_TABLE, lp_heap_step(LP_VIA_METATABLE, 0));
    visit_field(reading, layout->environment, LP_OBJECT_TABLE, lp_heap_step(LP_VIA_ENVIRONMENT, 0));
    visit_field(reading, layout->user_table, LP_OBJECT_TABLE, first_value);
    if (layout->type && field(reading, layout->type, 1) == STRING_BUFFER)
        return read_string_buffer(reading, layout->size);
    if (layout->value)
        return lp_visit_value(reading,
                              lp_puc_value(heap, field(reading, layout->value, 8),
                                           field(reading, layout->value_tag, 1)),
                              first_value);
    uint64_t count = layout->value_count ? field(reading, layout->value_count, 2) : 0;
    return !count ||
           (lp_take_bytes(reading, layout->values - layout->size + count * LP_VALUE_SIZE) &&
            visit_numbered(reading, reading->address + layout->values, count, LP_VIA_USER_VALUE));
}

/* Visits the pointer that starts each item of an array. */
static void visit_items(const struct lp_object_reading *reading, uint64_t first, uint64_t count,
                        uint64_t size, enum lp_object_kind kind) {
    for (uint64_t i = 0; i < count; i++)
        lp_visit(reading, kind, lp_peek(reading->memory, first + i * size, 8),
                 lp_heap_step(LP_VIA_CODE, 0));
}

static bool read_puc_proto(struct lp_object_reading *reading, const struct lp_bytecode *code) {
    const struct lp_lua_heap *heap = reading->heap;
    const struct lp_heap_layout *layout = &heap->objects;
    uint64_t constants = lp_proto_count(code, LP_P_CONSTANT_COUNT);
    uint64_t children = lp_proto_count(code, LP_P_CHILD_COUNT);
    uint64_t locals = lp_proto_count(code, LP_P_LOCAL_COUNT);
    uint64_t upvalues = lp_proto_count(code, LP_P_UPVALUE_COUNT);
    uint64_t upvalue_size = lp_lua_traits_of(&heap->layout)->upvalue_size;
    uint64_t anchors =
        heap->layout.proto[LP_P_ANCHORS] ? lp_proto_count(code, LP_P_ANCHOR_COUNT) : 0;
    uint64_t code_bytes = lp_proto_count(code, LP_P_CODE_SIZE) * UINT64_C(4) + anchors * 8 +
                          lp_proto_count(code, LP_P_LINE_COUNT) * (uint64_t)layout->proto.line_size;
    if (layout->proto.flags && field(reading, layout->proto.flags, 1) & FIXED_CODE) code_bytes = 0;
    if (!lp_take_bytes(reading, layout->proto.size + code_bytes + constants * LP_VALUE_SIZE +
                                    children * 8 + locals * 16 + upvalues * upvalue_size))
        return false;
    if (!reading->visitor) return true;
    visit_items(reading, field(reading, heap->layout.proto[LP_P_CODE] + 8u, 8), children, 8,
                LP_OBJECT_PROTO);
    visit_items(reading, lp_proto_array(code, LP_P_LOCALS), locals, 16, LP_OBJECT_STRING);
    visit_items(reading, lp_proto_array(code, LP_P_UPVALUES), upvalues, upvalue_size,
                LP_OBJECT_STRING);
    return visit_numbered(reading, lp_proto_array(code, LP_P_CONSTANTS), constants,
                          LP_VIA_CONSTANT);
}

static bool read_jit_proto(struct lp_object_reading *reading, const struct lp_bytecode *code) {
    uint64_t size = reading->heap->layout.reference;
    uint64_t bytes = field(reading, reading->heap->objects.proto.total, 4);
    uint64_t count = lp_proto_count(code, LP_P_CONSTANT_COUNT);
    uint64_t end = lp_proto_array(code, LP_P_CONSTANTS);
    if (count * size > bytes || end - reading->address > bytes || !lp_take_bytes(reading, bytes))
        return false;
    for (uint64_t i = 1; reading->visitor && i <= count; i++)
        visit_any(reading, lp_reference_at(reading, end - i * size),
                  lp_heap_step(LP_VIA_CONSTANT, 0));
    return true;
}

static bool read_proto(struct lp_object_reading *reading) {
    struct lp_bytecode code = {
        &reading->heap->layout, reading->memory, {.proto = reading->address}};
    lp_visit(reading, LP_OBJECT_STRING, lp_proto_array(&code, LP_P_SOURCE),
             lp_heap_step(LP_VIA_CODE, 0));
    return (lp_heap_is_jit(reading->heap) ? read_jit_proto : read_puc_proto)(reading, &code);
}

/* A C type starts with a word that has its class on top and its base type below. Its size follows.
 */
static bool read_cdata(struct lp_object_reading *reading) {
    const struct lp_lua_heap *heap = reading->heap;
    struct lp_memory *memory = reading->memory;
    if (field(reading, heap->layout.reference, 1) & VARIABLE_SIZE)
        return lp_take_bytes(reading, lp_peek(memory, reading->address - 6, 2) +
                                          lp_peek(memory, reading->address - 4, 4));
    uint64_t types = lp_peek(memory, heap->c_types, 8);
    uint64_t type = field(reading, heap->objects.cdata.type, 2);
    for (int i = 0; types && i < MAX_ATTRIBUTES; i++) {
        uint64_t record = lp_peek(memory, types + type * heap->objects.cdata.type_size, 8);
        unsigned class = (uint32_t)record >> 28;
        if (class != C_ATTRIBUTE)
            return lp_take_bytes(reading, heap->objects.cdata.size +
                                              (class <= LAST_SIZED_C_TYPE ? record >> 32 : 8));
        type = record & 0xffff;
    }
    return false;
}

/* Constants are instructions of 8 bytes. One with a value of 64 bits has it in the next. */
static void visit_trace_constants(const struct lp_object_reading *reading, uint64_t first) {
    uint64_t code = field(reading, reading->heap->objects.trace.code, 8);
    bool is_wide = reading->heap->layout.reference == 8;
    for (uint64_t at = code + 8 * first; at < code + UINT64_C(8) * FIRST_FIXED_CONSTANT; at += 8) {
        uint64_t operation = lp_peek(reading->memory, at + 5, 1);
        if (operation == FLOAT_CONSTANT || operation == WIDE_CONSTANT ||
            (is_wide && operation >= OBJECT_CONSTANT && operation <= FIXED_POINTER_CONSTANT))
            at += 8;
        if (operation == OBJECT_CONSTANT)
            visit_any(reading, lp_reference_at(reading, at), lp_heap_step(LP_VIA_CONSTANT, 0));
    }
}

static bool read_trace(struct lp_object_reading *reading) {
    const __typeof__(reading->heap->objects.trace) *layout = &reading->heap->objects.trace;
    uint64_t first = field(reading, layout->first, 4), end = field(reading, layout->end, 4);
    if (first > FIRST_FIXED_CONSTANT || end < FIRST_FIXED_CONSTANT ||
        !lp_take_bytes(reading, layout->size + 8 * (end - first) +
                                    field(reading, layout->snapshots, 2) * layout->snapshot_size +
                                    4 * field(reading, layout->entries, layout->entry_count_size)))
        return false;
    if (reading->visitor) visit_trace_constants(reading, first);
    return true;
}

uint64_t lp_lua_trace_owner(const struct lp_lua_heap *heap, uint64_t trace) {
    return lp_lua_reference(&heap->layout, heap->copy, trace + heap->objects.trace.proto);
}

bool lp_lua_object_exists(const struct lp_lua_heap *heap, struct lp_memory *memory,
                          struct lp_object object) {
    uint64_t address = object.address;
    if (object.kind == LP_OBJECT_UPVALUE && heap->objects.upvalue.users)
        return lp_peek(memory, address + heap->objects.upvalue.users, 8) - 1 < UINT32_MAX;
    return object.kind && lp_kind_at(heap, memory, address) == object.kind;
}

bool lp_lua_object_read(struct lp_lua_heap *heap, struct lp_memory *memory, struct lp_object object,
                        struct lp_visitor *visitor, struct lp_object_size *size) {
    static bool (*const readers[])(struct lp_object_reading *) = {
        [LP_OBJECT_STRING] = read_string,     [LP_OBJECT_TABLE] = lp_read_table,
        [LP_OBJECT_FUNCTION] = read_function, [LP_OBJECT_USERDATA] = read_userdata,
        [LP_OBJECT_THREAD] = lp_read_thread,  [LP_OBJECT_PROTO] = read_proto,
        [LP_OBJECT_UPVALUE] = read_upvalue,   [LP_OBJECT_CDATA] = read_cdata,
        [LP_OBJECT_TRACE] = read_trace};
    struct lp_object_reading reading = {heap, memory, visitor, object.address};
    if (!lp_lua_object_exists(heap, memory, object) || !readers[object.kind](&reading))
        return false;
    *size = reading.size;
    return true;
}
