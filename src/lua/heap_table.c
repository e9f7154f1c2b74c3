/* heap_table.c: the entries of a table, and which of them it holds only weakly. */
#include "src/lua/heap_reading.h"

#define CHUNK_ITEMS 256
#define MAX_NODE_SIZE 40
#define MAX_COPIED (32 << 10) /* a larger table is read from the live memory, and checked after */
#define MAX_SEARCHED_NODES (1 << 20)
#define NO_NODES (1 << 6)
#define NO_MODE (1 << 3)  /* in a table's flags: Lua has looked for __mode in vain */
#define NODES_WITH_BOX 8  /* 5.5 allocates a pointer more with so many nodes */
#define ARRAY_HINT_SIZE 4 /* 5.5 keeps values below an array's address, and tags past this */

enum { WEAK_KEYS = 1, WEAK_VALUES = 2 };

struct table_parts {
    uint64_t metatable, array, array_count, nodes, node_count;
    uint64_t bytes;
};

static uint64_t node_size(const struct lp_lua_heap *heap) {
    return lp_lua_traits_of(&heap->layout)->node.size;
}

static unsigned key_tag_offset(const struct lp_lua_heap *heap) {
    const struct lp_lua_traits *traits = lp_lua_traits_of(&heap->layout);
    return traits->node.key_tag ? traits->node.key_tag : traits->node.key + 8u;
}

static uint64_t power_of_two_from(uint64_t count) {
    return count > 1 ? UINT64_C(2) << (63 - __builtin_clzll(count - 1)) : count;
}

/* Tables without a hash part share one node, whose key is nil before 5.5. */
static void count_puc_parts(const struct lp_object_reading *reading, const uint8_t *head,
                            struct table_parts *parts) {
    const struct lp_heap_layout *layout = &reading->heap->objects;
    unsigned logarithm = head[layout->table.node_count];
    parts->node_count = UINT64_C(1) << (logarithm < 40 ? logarithm : 40);
    if (layout->table.lacks_nodes
            ? head[layout->table.lacks_nodes] & NO_NODES
            : !logarithm &&
                  !lp_peek(reading->memory, parts->nodes + key_tag_offset(reading->heap), 1))
        parts->node_count = 0;
    if (layout->table.rounds_up && head[layout->table.rounds_up] & 0x80)
        parts->array_count = power_of_two_from(parts->array_count);
    parts->bytes = parts->array_count * LP_VALUE_SIZE;
    if (layout->has_split_array)
        parts->bytes = (parts->array_count ? parts->array_count * 9 + ARRAY_HINT_SIZE : 0) +
                       (parts->node_count >= NODES_WITH_BOX ? 8 : 0);
}

/* Slots that came with the table stay with it when the array outgrows them. */
static void count_jit_parts(const struct lp_table_layout *layout, const uint8_t *head,
                            struct table_parts *parts) {
    uint64_t mask = lp_bytes_word(head + layout->node_count, 4);
    unsigned inline_count = head[layout->inline_count];
    bool is_inline = inline_count && inline_count < 0x80;
    parts->node_count = mask ? mask + 1 : 0;
    parts->bytes = 8 * ((inline_count & 0x7f) + (is_inline ? 0 : parts->array_count));
}

static bool read_parts(const struct lp_object_reading *reading, struct table_parts *parts) {
    const struct lp_heap_layout *layout = &reading->heap->objects;
    size_t reference = reading->heap->layout.reference;
    uint8_t head[LP_MAX_TABLE_SIZE];
    if (!reading->memory->read(reading->memory, reading->address, head, layout->table.size))
        return false;
    *parts =
        (struct table_parts){.metatable = lp_bytes_word(head + layout->table.metatable, reference),
                             .array = lp_bytes_word(head + layout->table.array, reference),
                             .array_count = lp_bytes_word(head + layout->table.array_count, 4),
                             .nodes = lp_bytes_word(head + layout->table.nodes, reference)};
    if (lp_heap_is_jit(reading->heap))
        count_jit_parts(&layout->table, head, parts);
    else
        count_puc_parts(reading, head, parts);
    parts->bytes += layout->table.size + parts->node_count * node_size(reading->heap);
    return parts->nodes && !(parts->node_count & (parts->node_count - 1));
}

static struct lp_value key_in(const struct lp_lua_heap *heap, const uint8_t *node) {
    uint64_t bits = lp_bytes_word(node + lp_lua_traits_of(&heap->layout)->node.key, 8);
    return lp_heap_is_jit(heap) ? lp_jit_value(heap, bits)
                                : lp_puc_value(heap, bits, node[key_tag_offset(heap)]);
}

uint64_t lp_table_field(struct lp_object_reading table, const char *key, enum lp_object_kind kind) {
    size_t size = node_size(table.heap);
    struct table_parts parts;
    if (lp_kind_at(table.heap, table.memory, table.address) != LP_OBJECT_TABLE ||
        !read_parts(&table, &parts) || parts.node_count > MAX_SEARCHED_NODES ||
        !lp_take_bytes(&table, parts.node_count))
        return 0;
    for (uint64_t i = 0; i < parts.node_count; i++) {
        uint8_t node[MAX_NODE_SIZE];
        if (!table.memory->read(table.memory, parts.nodes + i * size, node, size)) break;
        struct lp_value value = lp_value_in(table.heap, node), name = key_in(table.heap, node);
        if (value.kind == kind && name.kind == LP_OBJECT_STRING &&
            lp_string_is(&table, name.bits, key))
            return value.bits;
    }
    return 0;
}

static unsigned read_weakness(struct lp_object_reading metatable) {
    struct lp_lua_heap *heap = metatable.heap;
    char mode[16];
    uint64_t length, flags = metatable.address + heap->layout.reference + 2;
    if (lp_peek(metatable.memory, flags, 1) & NO_MODE) return 0;
    uint64_t string = lp_table_field(metatable, "__mode", LP_OBJECT_STRING);
    lp_peek_text(metatable.memory, lp_lua_string_bytes(heap, metatable.memory, string, &length),
                 mode, sizeof mode);
    return (strchr(mode, 'k') ? WEAK_KEYS : 0) | (strchr(mode, 'v') ? WEAK_VALUES : 0);
}

static unsigned weakness_of(const struct lp_object_reading *table, uint64_t metatable) {
    struct lp_lua_heap *heap = table->heap;
    if (!metatable) return 0;
    struct lp_known_mode *known = &heap->modes[lp_mix(0, metatable) % LP_KNOWN_MODES];
    if (known->metatable != metatable)
        *known = (struct lp_known_mode){metatable, read_weakness((struct lp_object_reading){
                                                       heap, table->memory, NULL, metatable})};
    return known->weakness;
}

/* Lua treats a string as a value, and never removes one from a weak table. */
static bool can_vanish(struct lp_value value) {
    return value.class == LP_VALUE_OBJECT && value.kind != LP_OBJECT_STRING;
}

static struct lp_heap_step step_of(struct lp_value key) {
    bool fits = key.bits + (LP_DETAIL_MASK >> 1) < LP_DETAIL_MASK;
    if (key.class == LP_VALUE_INTEGER && fits) return lp_heap_step(LP_VIA_INDEX, key.bits);
    if (key.class != LP_VALUE_OBJECT)
        return lp_heap_step(LP_VIA_OTHER_KEY, key.bits ^ key.bits >> 56);
    if (key.kind == LP_OBJECT_STRING) return lp_heap_step(LP_VIA_FIELD, key.bits);
    return lp_heap_step(LP_VIA_OBJECT_KEY, key.bits * 16 + key.kind);
}

LP_INLINE bool visit_entry(struct lp_object_reading *reading, unsigned weakness,
                           struct lp_value key, struct lp_value value) {
    if (value.class == LP_VALUE_NIL) return true;
    if (value.class == LP_VALUE_INVALID || key.class == LP_VALUE_INVALID) return false;
    reading->size.entries++;
    bool key_is_weak = weakness & WEAK_KEYS && can_vanish(key);
    if (!key_is_weak) lp_visit_value(reading, key, lp_heap_step(LP_VIA_KEY, 0));
    if (value.class != LP_VALUE_OBJECT || (weakness & WEAK_VALUES && can_vanish(value)))
        return true;
    bool is_ephemeron = key_is_weak && reading->heap->objects.has_ephemerons;
    return lp_visit_value(reading, value,
                          is_ephemeron ? lp_heap_step(LP_VIA_EPHEMERON, key.bits) : step_of(key));
}

static bool visit_slots(struct lp_object_reading *reading, const struct table_parts *parts,
                        unsigned weakness, uint64_t first, uint64_t count) {
    const struct lp_lua_heap *heap = reading->heap;
    struct lp_memory *memory = reading->memory;
    uint8_t values[CHUNK_ITEMS * LP_VALUE_SIZE], tags[CHUNK_ITEMS];
    uint64_t size = lp_lua_value_size(&heap->layout);
    bool is_split = heap->objects.has_split_array;
    if (is_split ? !memory->read(memory, parts->array - 8 * (first + count), values, 8 * count) ||
                       !memory->read(memory, parts->array + ARRAY_HINT_SIZE + first, tags, count)
                 : !memory->read(memory, parts->array + first * size, values, count * size))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        struct lp_value key = {LP_VALUE_INTEGER, 0, first + i + !lp_heap_is_jit(heap)};
        struct lp_value value =
            is_split ? lp_puc_value(heap, lp_bytes_word(values + 8 * (count - 1 - i), 8), tags[i])
                     : lp_value_in(heap, values + i * size);
        if (!visit_entry(reading, weakness, key, value)) return false;
    }
    return true;
}

static bool visit_nodes(struct lp_object_reading *reading, const struct table_parts *parts,
                        unsigned weakness, uint64_t first, uint64_t count) {
    const struct lp_lua_heap *heap = reading->heap;
    uint8_t nodes[CHUNK_ITEMS * MAX_NODE_SIZE];
    uint64_t size = node_size(heap);
    if (!reading->memory->read(reading->memory, parts->nodes + first * size, nodes, count * size))
        return false;
    for (const uint8_t *node = nodes; node < nodes + count * size; node += size)
        if (!visit_entry(reading, weakness, key_in(heap, node), lp_value_in(heap, node)))
            return false;
    return true;
}

static uint64_t chunk_from(uint64_t first, uint64_t count) {
    return count - first < CHUNK_ITEMS ? count - first : CHUNK_ITEMS;
}

static bool visit_parts(struct lp_object_reading *reading, const struct table_parts *parts) {
    unsigned weakness = weakness_of(reading, parts->metatable);
    lp_visit(reading, LP_OBJECT_TABLE, parts->metatable, lp_heap_step(LP_VIA_METATABLE, 0));
    for (uint64_t i = 0; i < parts->array_count; i += CHUNK_ITEMS)
        if (!visit_slots(reading, parts, weakness, i, chunk_from(i, parts->array_count)))
            return false;
    for (uint64_t i = 0; i < parts->node_count; i += CHUNK_ITEMS)
        if (!visit_nodes(reading, parts, weakness, i, chunk_from(i, parts->node_count)))
            return false;
    return true;
}

bool lp_read_table(struct lp_object_reading *reading) {
    struct table_parts parts, after;
    if (!read_parts(reading, &parts)) return false;
    bool is_live = reading->memory == reading->heap->live;
    if (!reading->visitor) return lp_take_bytes(reading, parts.bytes);
    if ((parts.bytes > MAX_COPIED && !is_live) || parts.array_count > parts.bytes ||
        !lp_take_bytes(reading, parts.bytes) || !visit_parts(reading, &parts))
        return false;
    return !is_live || (read_parts(reading, &after) && memcmp(&parts, &after, sizeof parts) == 0);
}
