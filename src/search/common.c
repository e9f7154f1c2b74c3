/* common.c: the signs of the functions that are alike in every Lua. */
#include "src/search/families.h"

#define KILOBYTE_MASK 1023
#define FEWEST_STEPS 4           /* calls of the collector's step */
#define API_SIZE UINT64_C(65536) /* the functions of the API lie this close together */
#define DEBUG_RECORD_END 96      /* the private part of a lua_Debug lies beyond this */
#define JIT_RECORD_FRAME 116     /* and this is all of it in LuaJIT */
#define ALLOCATOR_END 32 /* a global state has its allocator and that one's data before this */

/* The collector */

static const struct lp_access *first_use_of_global(const struct lp_facts *function) {
    LP_EACH (access, function->accesses)
        if (lp_comes_from(access->address, 0, 1)) return access;
    return NULL;
}

/* It alone splits the heap's size into kilobytes and a rest. Its third argument may be variadic. */
static bool may_be_gc(const struct lp_lua_search *search, const struct lp_facts *function) {
    (void)search;
    return (function->arguments & 7) == 7 && lp_has_number(function, KILOBYTE_MASK) &&
           first_use_of_global(function);
}

static bool is_gc(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (!may_be_gc(search, function)) return false;
    const struct lp_call_fact *call =
        search->family == LP_LUA_JIT ? lp_call_by_text(search, "\4stop\7restart\7collect", function)
                                     : lp_call_by_name(search, "collectgarbage", function);
    return call && lp_is_argument(call->arguments[0], 0);
}

/* A host may leave collectgarbage out. */
static bool is_gc_by_step(const struct lp_lua_search *search, const struct lp_facts *function) {
    return may_be_gc(search, function) && lp_has_call(function, search->found[LP_API_STEP]) &&
           lp_is_of_global(search, first_use_of_global(function)->address, 1);
}

/* How often each function is called as f(L) just after a count in the global state was tested. */
static size_t *count_guarded_calls(const struct lp_lua_search *search) {
    const struct lp_atlas *atlas = &search->atlas;
    size_t *counts = lp_alloc(atlas->functions.count * sizeof *counts);
    LP_EACH (function, atlas->functions)
        LP_EACH (call, function->calls) {
            const struct lp_facts *callee = lp_atlas_function(atlas, call->target);
            if (callee && callee->arguments == 1 && lp_is_argument(call->arguments[0], 0) &&
                lp_is_of_global(search, call->guard, 2) && call->guard.width >= 4)
                counts[callee - atlas->functions.items]++;
        }
    return counts;
}

/* Whatever makes an object tests the collector's debt, and then calls the step. lua_gc calls it
 * too, or in Lua 5.2 what it calls. */
static const struct lp_facts *find_step(const struct lp_lua_search *search) {
    size_t *counts = count_guarded_calls(search), best = 0, second = 0;
    for (size_t i = 1; i < search->atlas.functions.count; i++)
        if (counts[i] > counts[best]) best = i;
    for (size_t i = 0; i < search->atlas.functions.count; i++)
        if (i != best) second = LP_MAX(second, counts[i]);
    const struct lp_facts *step = &search->atlas.functions.items[best],
                          *gc = search->found[LP_API_lua_gc];
    bool is_tied = lp_has_call(gc, step) || lp_share_callee(step, gc);
    bool is_sure = is_tied ? counts[best] >= FEWEST_STEPS && counts[best] > second
                           : counts[best] >= 2 * LP_MAX(second, FEWEST_STEPS);
    free(counts);
    return is_sure && step->calls.count && first_use_of_global(step) ? step : NULL;
}

/* The allocator */

static bool is_near_gc(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_facts *gc = search->found[LP_API_lua_gc];
    return gc && function->code.address - gc->code.address + API_SIZE < 2 * API_SIZE;
}

static bool is_getallocf(const struct lp_lua_search *search, const struct lp_facts *function) {
    struct lp_term result = function->result;
    if (!lp_takes(function, 2) || function->calls.count || lp_count_stores(function) != 1 ||
        !lp_is_of_global(search, result, 2) || result.last >= ALLOCATOR_END)
        return false;
    LP_EACH (access, function->accesses)
        if (access->is_store && lp_is_argument(access->address, 1) &&
            lp_is_of_global(search, access->stored, 2) && access->stored.last == result.last + 8)
            return is_near_gc(search, function);
    return false;
}

/* It writes just what lua_getallocf reads. */
static bool is_setallocf(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_facts *getter = search->found[LP_API_lua_getallocf];
    int64_t start = getter ? getter->result.last : lp_lua_traits[search->family].global.allocator;
    size_t bytes = 0;
    if (!lp_takes(function, 3) || function->calls.count || !is_near_gc(search, function))
        return false;
    LP_EACH (access, function->accesses) {
        int64_t offset = access->address.number - start;
        if (!access->is_store) continue;
        if (!lp_is_of_global(search, access->address, 1) || (offset != 0 && offset != 8) ||
            (access->width != 16 && !lp_is_argument(access->stored, offset ? 2 : 1)))
            return false;
        bytes += access->width;
    }
    return bytes == 16;
}

/* The debug interface */

static bool loads_same(const struct lp_facts *function, struct lp_term field) {
    LP_EACH (access, function->accesses)
        if (!access->is_store && lp_comes_from(access->address, 0, field.depth - 1u) &&
            access->address.number == field.last)
            return true;
    return false;
}

static bool is_gethook_user(const struct lp_lua_search *search, const struct lp_facts *function) {
    return lp_has_text(search, function, "external hook");
}

/* debug.gethook calls it, or has a copy of it. */
static bool is_gethook(const struct lp_lua_search *search, const struct lp_facts *function) {
    struct lp_term field = function->result;
    if (!lp_is_getter(function) || field.kind != LP_TERM_ARGUMENT || field.width != 8 ||
        field.number)
        return false;
    return lp_has_call(search->gethook_user, function) || loads_same(search->gethook_user, field);
}

/* It writes the field that lua_gethook reads, and its count beside that. */
static bool is_sethook(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_facts *getter = search->found[LP_API_lua_gethook];
    bool sets_hook = false, sets_count = false;
    if (!getter || !lp_takes(function, 4)) return false;
    LP_EACH (access, function->accesses) {
        if (!access->is_store || !lp_comes_from(access->address, 0, getter->result.depth - 1u))
            continue;
        sets_hook |= access->address.number == getter->result.last && access->width == 8;
        sets_count |=
            lp_is_argument(access->stored, 3) || (!access->stored.kind && access->width == 8);
    }
    return sets_hook && sets_count &&
           (lp_call_by_name(search, "sethook", function) || lp_are_neighbours(function, getter));
}

static bool stores_only_at(const struct lp_facts *function, int64_t offset) {
    LP_EACH (access, function->accesses)
        if (access->is_store && (access->address.number != offset || access->width != 4))
            return false;
    return lp_loads_field(function, 0, 8) || lp_loads_field(function, 0, 4);
}

/* It writes only to the end of a lua_Debug, which PUC Lua's tracebacks keep on the stack. */
static bool is_getstack(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (!lp_takes(function, 3) || function->calls.count > 2 || !lp_count_stores(function))
        return false;
    LP_EACH (access, function->accesses)
        if (access->is_store
                ? !lp_comes_from(access->address, 2, 0) || access->address.number < DEBUG_RECORD_END
                : access->address.argument == 1)
            return false;
    if (search->family == LP_LUA_JIT) return stores_only_at(function, JIT_RECORD_FRAME);
    const struct lp_call_fact *call = lp_call_by_text(search, "stack traceback:", function);
    if (!call) call = lp_call_by_text(search, "%s:%d: ", function);
    return call && call->arguments[2].kind == LP_TERM_STACK;
}

void lp_search_common(struct lp_lua_search *search) {
    const struct lp_facts **found = search->found, *gc = lp_only(search, is_gc);
    search->global = gc ? first_use_of_global(gc)->address.first
                        : lp_lua_traits[search->family].layout.state[LP_L_GLOBAL];
    found[LP_API_lua_gc] = gc;
    found[LP_API_STEP] = find_step(search);
    if (!gc) found[LP_API_lua_gc] = lp_only(search, is_gc_by_step);
    found[LP_API_lua_getallocf] = lp_only(search, is_getallocf);
    found[LP_API_lua_setallocf] = lp_only(search, is_setallocf);
    search->gethook_user = lp_only(search, is_gethook_user);
    if (search->gethook_user) found[LP_API_lua_gethook] = lp_only(search, is_gethook);
    found[LP_API_lua_sethook] = lp_only(search, is_sethook);
    if (!found[LP_API_lua_sethook]) found[LP_API_lua_gethook] = NULL;
    found[LP_API_lua_getstack] = lp_only(search, is_getstack);
}
