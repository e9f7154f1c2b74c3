#include "cli/process/code.h"

#include <string.h>

#define MOST_OLD_RANGES 16384

/* The place of the first range that ends at `address` or later. */
static size_t place_of(const struct lp_known_code *code, uint64_t address) {
    size_t low = 0, high = code->ranges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (code->ranges.items[middle].last < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Those that it overlaps have been freed. */
static void insert(struct lp_known_code *code, struct lp_code_range range) {
    size_t at = place_of(code, range.first), end = at, count = code->ranges.count;
    while (end < count && code->ranges.items[end].first <= range.last) end++;
    const struct lp_code_range *old = end > at ? &code->ranges.items[at] : NULL;
    bool is_same =
        old && end == at + 1 && old->first == range.first && old->identity == range.identity;
    range.first_era = is_same ? old->first_era : code->era;
    range.last_era = code->era;
    range.is_reused = is_same ? old->is_reused : old != NULL;
    LP_APPEND(code->ranges);
    memmove(code->ranges.items + at + 1, code->ranges.items + end, (count - end) * sizeof range);
    code->ranges.items[at] = range;
    code->ranges.count = count + 1 - (end - at);
}

void lp_code_add_lua(struct lp_known_code *code, const struct lp_lua_layout *layout,
                     struct lp_memory *memory, const struct lp_lua_function *function, uint32_t id,
                     uint32_t identity) {
    struct lp_code_range range = {
        function->code, function->code + UINT64_C(4) * function->code_size, *function, layout, id,
        identity};
    if (lp_lua_traits_of(layout)->stores_every_pc)
        range.first = range.last =
            lp_lua_reference(layout, memory, function->proto + layout->proto[LP_P_CONSTANTS]);
    if (range.first && range.first <= range.last && id) insert(code, range);
}

const struct lp_code_range *lp_code_range_at(const struct lp_known_code *code, uint64_t address) {
    size_t at = address % 4 ? code->ranges.count : place_of(code, address);
    const struct lp_code_range *range = at < code->ranges.count ? &code->ranges.items[at] : NULL;
    return range && range->first <= address && range->last_era == code->era ? range : NULL;
}

bool lp_code_was_there(const struct lp_known_code *code, const struct lp_code_range *range,
                       uint64_t time) {
    if (code->misses_loads) return !range->is_reused;
    return time >= code->era_began || (range->first_era != code->era && !range->is_reused);
}

void lp_code_begin_era(struct lp_known_code *code, uint64_t now) {
    code->era++;
    code->era_began = now;
    if (code->ranges.count > MOST_OLD_RANGES) code->ranges.count = 0;
    lp_map_free(&code->positions);
}

uint32_t lp_code_add_c(struct lp_known_code *code, uint64_t address, uint32_t id) {
    uint32_t number = lp_map_get(&code->c_numbers, address);
    if (!number && code->c_functions.count == LP_MAX_C_FUNCTIONS) return 0;
    if (!number) lp_map_put(&code->c_numbers, address, number = code->c_functions.count + 1);
    LP_AT(code->c_functions, number - 1)->id = id;
    return number;
}

const struct lp_known_trace *lp_code_trace_at(const struct lp_known_code *code, uint64_t address) {
    LP_EACH (trace, code->traces)
        if (address - trace->code < trace->size) return trace;
    return NULL;
}

void lp_code_free(struct lp_known_code *code) {
    free(code->traces.items);
    lp_map_free(&code->listed_traces);
    lp_map_free(&code->positions);
    free(code->ranges.items);
    free(code->c_functions.items);
    lp_map_free(&code->c_numbers);
}
