/* heap_reading.h: what the readers of each kind of object share. */
#ifndef LP_LUA_HEAP_READING_H
#define LP_LUA_HEAP_READING_H

#include "src/lua/heap.h"

struct lp_object_reading {
    struct lp_lua_heap *heap;
    struct lp_memory *memory;
    struct lp_visitor *visitor; /* NULL if only the size is wanted */
    uint64_t address;
    struct lp_object_size size;
};

enum lp_value_class {
    LP_VALUE_NIL,
    LP_VALUE_OBJECT,
    LP_VALUE_INTEGER,
    LP_VALUE_OTHER,
    LP_VALUE_INVALID
};

struct lp_value {
    enum lp_value_class class;
    enum lp_object_kind kind;
    uint64_t bits; /* an object's address, or an integer */
};

LP_INLINE bool lp_heap_is_jit(const struct lp_lua_heap *heap) {
    return lp_lua_is_jit(&heap->layout);
}

LP_INLINE uint64_t lp_bytes_word(const uint8_t *bytes, size_t size) {
    return size == 4 ? lp_peek(NULL, (uintptr_t)bytes, 4) : lp_peek(NULL, (uintptr_t)bytes, 8);
}

LP_INLINE struct lp_value lp_float_value(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    bool is_integer = number > -0x1p53 && number < 0x1p53 && number == (double)(int64_t)number;
    return is_integer ? (struct lp_value){LP_VALUE_INTEGER, 0, (uint64_t)(int64_t)number}
                      : (struct lp_value){LP_VALUE_OTHER, 0, bits};
}

LP_INLINE struct lp_value lp_puc_value(const struct lp_lua_heap *heap, uint64_t bits,
                                       unsigned tag) {
    enum { COLLECTABLE = 0x40 };
    bool is_plain = heap->objects.tags_are_types;
    unsigned integer_tag = lp_lua_traits_of(&heap->layout)->integer_tag, type = tag & 15;
    if (type > LP_T_THREAD || tag >= (is_plain ? 16 : 128))
        return (struct lp_value){LP_VALUE_INVALID, 0, 0};
    if (!type) return (struct lp_value){LP_VALUE_NIL, 0, 0};
    if (type >= LP_T_STRING && (is_plain || tag & COLLECTABLE))
        return (struct lp_value){LP_VALUE_OBJECT, heap->objects.kinds[type], bits};
    if (!integer_tag && tag == LP_T_NUMBER) return lp_float_value(bits);
    return (struct lp_value){tag == integer_tag ? LP_VALUE_INTEGER : LP_VALUE_OTHER, 0, bits};
}

LP_INLINE struct lp_value lp_jit_value(const struct lp_lua_heap *heap, uint64_t bits) {
    enum { INTEGER = 13 };
    unsigned shift = heap->layout.reference == 8 ? 47 : 32;
    uint32_t type = ~(uint32_t)((int64_t)bits >> shift);
    if (type > INTEGER) return lp_float_value(bits);
    if (type == INTEGER) return (struct lp_value){LP_VALUE_INTEGER, 0, (uint64_t)(int32_t)bits};
    if (type < LP_JIT_STRING)
        return (struct lp_value){type ? LP_VALUE_OTHER : LP_VALUE_NIL, 0, bits};
    return (struct lp_value){LP_VALUE_OBJECT, heap->objects.kinds[type],
                             bits & ((UINT64_C(1) << shift) - 1)};
}

LP_INLINE struct lp_value lp_value_in(const struct lp_lua_heap *heap, const uint8_t *bytes) {
    uint64_t bits = lp_bytes_word(bytes, 8);
    return lp_heap_is_jit(heap) ? lp_jit_value(heap, bits) : lp_puc_value(heap, bits, bytes[8]);
}

static inline struct lp_value lp_value_at(const struct lp_object_reading *reading,
                                          uint64_t address) {
    uint8_t bytes[LP_VALUE_SIZE];
    size_t size = lp_lua_value_size(&reading->heap->layout);
    if (!reading->memory->read(reading->memory, address, bytes, size))
        return (struct lp_value){LP_VALUE_INVALID, 0, 0};
    return lp_value_in(reading->heap, bytes);
}

static inline uint64_t lp_reference_at(const struct lp_object_reading *reading, uint64_t address) {
    return lp_lua_reference(&reading->heap->layout, reading->memory, address);
}

/* Does nothing for the address 0. */
LP_INLINE void lp_visit(const struct lp_object_reading *reading, enum lp_object_kind kind,
                        uint64_t address, struct lp_heap_step step) {
    if (address && reading->visitor)
        reading->visitor->visit(reading->visitor, lp_object(kind, address), step);
}

/* Returns false if it is no value of Lua's. */
LP_INLINE bool lp_visit_value(const struct lp_object_reading *reading, struct lp_value value,
                              struct lp_heap_step step) {
    if (value.class == LP_VALUE_OBJECT) lp_visit(reading, value.kind, value.bits, step);
    return value.class != LP_VALUE_INVALID;
}

/* Adds to the object's size, before those bytes are read. Returns false if there cannot be so many.
 */
static inline bool lp_take_bytes(struct lp_object_reading *reading, uint64_t bytes) {
    struct lp_lua_heap *heap = reading->heap;
    if (bytes > heap->limit || bytes > heap->budget) return false;
    heap->budget -= bytes;
    reading->size.bytes += bytes;
    return true;
}

/* What an object's header says that it is. */
static inline enum lp_object_kind lp_kind_at(const struct lp_lua_heap *heap,
                                             struct lp_memory *memory, uint64_t address) {
    if (!address || address % 4 || address >> 48) return LP_OBJECT_NONE;
    unsigned type = lp_lua_object_type(&heap->layout, memory, address);
    return type >= LP_T_STRING && type < 16 ? heap->objects.kinds[type] : LP_OBJECT_NONE;
}

/* Whether a string object holds just this text, which is short. */
static inline bool lp_string_is(const struct lp_object_reading *reading, uint64_t string,
                                const char *text) {
    char found[16];
    uint64_t length, bytes = lp_lua_string_bytes(reading->heap, reading->memory, string, &length);
    return bytes && length == strlen(text) && length <= sizeof found &&
           reading->memory->read(reading->memory, bytes, found, length) &&
           memcmp(found, text, length) == 0;
}

/* heap_table.c and heap_thread.c: each returns false as lp_lua_object_read does. */
bool lp_read_table(struct lp_object_reading *reading);
bool lp_read_thread(struct lp_object_reading *reading);

/* heap_table.c: the object under a short key of a table, or 0. */
uint64_t lp_table_field(struct lp_object_reading table, const char *key, enum lp_object_kind kind);

#endif
