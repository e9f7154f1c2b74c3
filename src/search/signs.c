#include "src/search/signs.h"

#include <string.h>

const struct lp_facts *lp_only(const struct lp_lua_search *search, lp_signs *signs) {
    const struct lp_facts *found = NULL;
    LP_EACH (function, search->atlas.functions) {
        if (!signs(search, function)) continue;
        if (found) return NULL;
        found = function;
    }
    return found;
}

size_t lp_count_with(const struct lp_lua_search *search, lp_signs *signs) {
    size_t count = 0;
    LP_EACH (function, search->atlas.functions) count += signs(search, function);
    return count;
}

bool lp_passes_function(const struct lp_lua_search *search, const struct lp_call_fact *call) {
    return lp_is_argument(call->arguments[0], 0) &&
           lp_atlas_function(&search->atlas, call->arguments[1]);
}

static const struct lp_call_fact *call_of(const struct lp_facts *caller,
                                          const struct lp_facts *callee) {
    if (!caller) return NULL;
    LP_EACH (call, caller->calls)
        if (lp_is_call_of(call, callee)) return call;
    return NULL;
}

bool lp_has_call(const struct lp_facts *caller, const struct lp_facts *callee) {
    return call_of(caller, callee);
}

bool lp_share_callee(const struct lp_facts *one, const struct lp_facts *other) {
    if (!one || !other) return false;
    LP_EACH (call, one->calls)
        LP_EACH (second, other->calls)
            if (call->target.kind == LP_TERM_NUMBER && lp_is_argument(call->arguments[0], 0) &&
                lp_is_number(second->target, call->target.number))
                return true;
    return false;
}

bool lp_has_number(const struct lp_facts *function, uint64_t number) {
    LP_EACH (own, function->numbers)
        if (*own == number) return true;
    return false;
}

static bool has_own_text(const struct lp_lua_search *search, const struct lp_facts *function,
                         const char *start) {
    if (!function) return false;
    LP_EACH (number, function->numbers)
        if (strncmp(lp_atlas_text(&search->atlas, *number), start, strlen(start)) == 0) return true;
    return false;
}

bool lp_has_text(const struct lp_lua_search *search, const struct lp_facts *function,
                 const char *start) {
    if (!function) return false;
    LP_EACH (call, function->calls)
        if (call->is_part && call->target.kind == LP_TERM_NUMBER &&
            has_own_text(search, lp_atlas_around(&search->atlas, (uint64_t)call->target.number),
                         start))
            return true;
    return has_own_text(search, function, start);
}

bool lp_loads_field(const struct lp_facts *function, unsigned argument, unsigned width) {
    LP_EACH (access, function->accesses)
        if (!access->is_store && access->width == width &&
            lp_comes_from(access->address, argument, 0))
            return true;
    return false;
}

size_t lp_count_stores(const struct lp_facts *function) {
    size_t count = 0;
    LP_EACH (access, function->accesses) count += access->is_store;
    return count;
}

bool lp_allocates_main(const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_is_argument(call->target, 0) && lp_is_argument(call->arguments[0], 1) &&
            lp_is_number(call->arguments[1], 0) && call->arguments[3].kind == LP_TERM_NUMBER &&
            call->arguments[3].number >= LP_SMALLEST_MAIN)
            return true;
    return false;
}

bool lp_is_getter(const struct lp_facts *function) {
    return lp_takes(function, 1) && !function->calls.count && !lp_count_stores(function);
}

size_t lp_count_passed(const struct lp_lua_search *search, const struct lp_facts *function) {
    uint64_t last = 0;
    size_t count = 0;
    LP_EACH (number, function->numbers) {
        const struct lp_facts *passed = lp_atlas_around(&search->atlas, *number);
        if (!passed || passed->code.address != *number || *number == last) continue;
        last = *number;
        count++;
    }
    return count;
}

const struct lp_call_fact *lp_call_by_name(const struct lp_lua_search *search, const char *name,
                                           const struct lp_facts *callee) {
    const struct lp_call_fact *call;
    LP_EACH (row, search->atlas.registrations)
        if (strcmp(row->name, name) == 0 && (call = call_of(row->function, callee))) return call;
    return NULL;
}

const struct lp_call_fact *lp_call_by_text(const struct lp_lua_search *search, const char *start,
                                           const struct lp_facts *callee) {
    const struct lp_call_fact *call;
    LP_EACH (caller, search->atlas.functions)
        if ((call = call_of(caller, callee)) && lp_has_text(search, caller, start)) return call;
    return NULL;
}
