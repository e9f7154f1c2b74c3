/* puc.c: the signs of PUC Lua's functions. */
#include <string.h>

#include "src/search/families.h"

#define REFUSAL "cannot resume non-suspended coroutine"
#define HELPERS_TEXT "too many arguments to resume"
#define SMALL_GETTER 64
#define ALL_RESULTS (-1)
#define LARGEST_RESUME 1536 /* bytes */

static bool has_continuations(const struct lp_lua_search *search) {
    return search->family != LP_LUA_51;
}

static bool is_int(struct lp_term term, int32_t number) {
    return term.kind == LP_TERM_NUMBER && (int32_t)term.number == number;
}

static const struct lp_facts *callee_of(const struct lp_lua_search *search,
                                        const struct lp_call_fact *call) {
    return lp_atlas_function(&search->atlas, call->target);
}

/* Protected mode begins where a state is pointed to a record on the stack. That is in
 * luaD_rawrunprotected, which the compiler may copy, and in C++ even inline. */
static bool protects(const struct lp_facts *function, unsigned state) {
    if (!function) return false;
    LP_EACH (access, function->accesses)
        if (access->stored.kind == LP_TERM_STACK && lp_comes_from(access->address, state, 0))
            return true;
    return false;
}

/* Whether at most `depth` calls lead there, each passing the state on. */
static bool leads_to_protection(const struct lp_lua_search *search, const struct lp_facts *function,
                                unsigned depth) {
    if (!function || !depth) return protects(function, 0);
    LP_EACH (call, function->calls)
        if (lp_is_argument(call->arguments[0], 0) &&
            leads_to_protection(search, callee_of(search, call), depth - 1))
            return true;
    return protects(function, 0);
}

/* Resuming */

static bool marks_status(const struct lp_facts *function, unsigned state) {
    LP_EACH (access, function->accesses)
        if (access->is_store && access->width == 1 && lp_comes_from(access->address, state, 0))
            return true;
    return false;
}

/* Before 5.3.3, the refusal is made in protected mode. */
static bool calls_refuser(const struct lp_lua_search *search, const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_has_text(search, callee_of(search, call), REFUSAL) &&
            !leads_to_protection(search, callee_of(search, call), 1))
            return true;
    return false;
}

/* The call that runs a coroutine in protected mode. */
static const struct lp_call_fact *resuming_call(const struct lp_lua_search *search,
                                                const struct lp_facts *function) {
    LP_EACH (call, function->calls) {
        const struct lp_facts *callee = callee_of(search, call);
        if (protects(callee, 0) && !marks_status(callee, 0) &&
            (lp_has_text(search, function, REFUSAL) || calls_refuser(search, callee) ||
             lp_has_text(search, lp_atlas_function(&search->atlas, call->arguments[1]), REFUSAL)))
            return call;
    }
    return NULL;
}

static bool resumes(const struct lp_lua_search *search, const struct lp_facts *function) {
    return resuming_call(search, function) ||
           ((protects(function, 0) || protects(function, 1)) &&
            marks_status(function, protects(function, 1)) &&
            (lp_has_text(search, function, REFUSAL) || calls_refuser(search, function)));
}

/* Whether the coroutine is that argument: it is run, and marked if it fails. */
static bool resumes_argument(const struct lp_lua_search *search, const struct lp_facts *function,
                             unsigned state) {
    const struct lp_call_fact *call = resuming_call(search, function);
    return (call ? lp_is_argument(call->arguments[0], state) : protects(function, state)) &&
           marks_status(function, state);
}

static unsigned resume_arguments(enum lp_lua_family family) {
    return family >= LP_LUA_54 ? 4 : 2u + lp_lua_traits[family].resume_takes_from;
}

static bool passes_refusal(const struct lp_lua_search *search, const struct lp_call_fact *call) {
    const char *text = lp_atlas_text(&search->atlas, (uint64_t)call->arguments[1].number);
    return strncmp(text, "cannot resume ", strlen("cannot resume ")) == 0 ||
           strcmp(text, "C stack overflow") == 0;
}

/* That of the protected call, of the state, or of the call that is passed a refusal. */
static bool returns_status(const struct lp_lua_search *search, const struct lp_facts *function) {
    struct lp_term result = function->result;
    if (result.kind != LP_TERM_RESULT)
        return lp_comes_from(result, 0, 1) && result.width == 1 && !result.number;
    LP_EACH (call, function->calls)
        if (lp_is_number(call->target, result.number) && lp_is_argument(call->arguments[0], 0) &&
            (protects(callee_of(search, call), 0) || passes_refusal(search, call)))
            return true;
    return false;
}

/* Tells lua_resume from a function of the host into which it was inlined. The coroutine library
 * calls it. Without that, it must be small, call nothing foreign, and take and return the same. */
static bool is_luas_own(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (lp_call_by_text(search, HELPERS_TEXT, function)) return true;
    LP_EACH (call, function->calls)
        if (!call->is_part && !callee_of(search, call)) return false;
    return function->code.size <= LARGEST_RESUME && returns_status(search, function) &&
           (!lp_lua_traits[search->family].resume_takes_from || lp_loads_field(function, 1, 2) ||
            lp_loads_field(function, 1, 4));
}

static const char *find_resume(struct lp_lua_search *search) {
    const struct lp_facts *function = lp_only(search, resumes);
    if (!function && lp_count_with(search, resumes))
        return "it has no symbols, and several functions hold the code of lua_resume";
    if (!function) return LP_RESUME_UNSURE;
    bool is_helper = lp_has_text(search, function, HELPERS_TEXT);
    if (!lp_takes(function, is_helper ? 3 : resume_arguments(search->family)) ||
        !resumes_argument(search, function, is_helper) ||
        (!is_helper && !is_luas_own(search, function)))
        return "the compiler has inlined its lua_resume, or changed its arguments";
    search->found[LP_API_lua_resume] = function;
    search->resumes_by_helper = is_helper;
    return NULL;
}

/* coroutine.close passes it the coroutine. Releases before 5.4.6 call it lua_resetthread. */
static bool is_closethread(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (!(lp_takes(function, 1) || lp_takes(function, 2)) ||
        !(lp_loads_field(function, 0, 1) || marks_status(function, 0)))
        return false;
    const struct lp_call_fact *call =
        lp_call_by_text(search, "cannot close a %s coroutine", function);
    return call &&
           (!lp_is_argument(call->arguments[0], 0) || lp_is_argument(call->arguments[1], 0)) &&
           leads_to_protection(search, function, 4);
}

/* The later releases keep it beside lua_closethread, which the compiler may copy into it. */
static bool is_resetthread(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_facts *closer = search->found[LP_API_lua_closethread];
    return lp_takes(closer, 2) && labs(function - closer) == 1 && lp_takes(function, 1) &&
           function->code.size <= closer->code.size &&
           (lp_has_call(function, closer) ||
            (lp_loads_field(function, 0, 1) && lp_share_callee(function, closer)));
}

/* Calling and loading */

/* The call of luaD_pcall, which is passed a record on the stack. */
static const struct lp_call_fact *protected_call(const struct lp_lua_search *search,
                                                 const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_is_argument(call->arguments[0], 0) &&
            (call->arguments[1].kind == LP_TERM_STACK ||
             call->arguments[2].kind == LP_TERM_STACK) &&
            leads_to_protection(search, callee_of(search, call), 2))
            return call;
    return NULL;
}

static bool keeps_continuation(const struct lp_facts *function, unsigned argument) {
    LP_EACH (access, function->accesses)
        if (access->is_store && lp_is_argument(access->stored, argument) &&
            lp_comes_from(access->address, 0, 1))
            return true;
    return false;
}

static bool is_pcall(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (!lp_takes(function, has_continuations(search) ? 6 : 4) ||
        !(protected_call(search, function) || protects(function, 0)))
        return false;
    const struct lp_call_fact *call = lp_call_by_name(search, "pcall", function);
    if (call)
        return lp_is_argument(call->arguments[0], 0) && is_int(call->arguments[2], ALL_RESULTS);
    return has_continuations(search) && keeps_continuation(function, 5);
}

/* Of those that take three arguments, only the parser is protected too, with a handler of errors.
 */
static bool is_cpcall(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_facts *pcall = search->found[LP_API_lua_pcall];
    const struct lp_call_fact *call =
        lp_takes(function, 3) ? protected_call(search, function) : NULL;
    return call && lp_passes_function(search, call) && lp_is_number(call->arguments[4], 0) &&
           lp_are_neighbours(function, pcall) && lp_share_callee(function, pcall);
}

/* It passes the count of results on, to a function that calls without protection. */
static bool is_call(const struct lp_lua_search *search, const struct lp_facts *function) {
    bool has_more = has_continuations(search);
    if (!lp_takes(function, has_more ? 5 : 3)) return false;
    const struct lp_call_fact *witness = lp_call_by_name(search, "dofile", function);
    if (witness && lp_is_argument(witness->arguments[0], 0) && is_int(witness->arguments[1], 0) &&
        is_int(witness->arguments[2], ALL_RESULTS))
        return true;
    if (!lp_are_neighbours(function,
                           search->found[has_more ? LP_API_lua_pcallk : LP_API_lua_pcall]) ||
        protected_call(search, function) || (has_more && !keeps_continuation(function, 4)))
        return false;
    LP_EACH (call, function->calls)
        if (lp_is_argument(call->arguments[0], 0) && lp_is_argument(call->arguments[2], 2) &&
            !lp_is_argument(call->arguments[1], 1))
            return true;
    return false;
}

/* It names a chunk that has no name, and parses a stream that it keeps on the stack. A copy of it
 * in luaL_loadbufferx refers to a reader. */
static bool is_load(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (!lp_takes(function, has_continuations(search) ? 5 : 4) ||
        !protected_call(search, function) || !lp_has_text(search, function, "?"))
        return false;
    const struct lp_call_fact *witness = lp_call_by_name(search, "load", function);
    if (witness && lp_passes_function(search, witness)) return true;
    return !lp_count_passed(search, function) &&
           lp_are_neighbours(
               function,
               search->found[has_continuations(search) ? LP_API_lua_pcallk : LP_API_lua_pcall]);
}

/* States */

/* It asks the allocator that it is given for a block, and fills that under protection. */
static bool is_newstate(const struct lp_lua_search *search, const struct lp_facts *function) {
    if (function->arguments >= 8 || !lp_allocates_main(function)) return false;
    LP_EACH (call, function->calls)
        if (protects(callee_of(search, call), 0)) return true;
    return false;
}

static bool frees_main(const struct lp_facts *function) {
    if (!function) return false;
    LP_EACH (call, function->calls)
        if (call->target.kind == LP_TERM_ARGUMENT && call->target.depth >= 2 &&
            call->arguments[2].kind == LP_TERM_NUMBER &&
            call->arguments[2].number >= LP_SMALLEST_MAIN && lp_is_number(call->arguments[3], 0))
            return true;
    return false;
}

/* It goes from its argument to the main thread, and does everything with that. */
static bool is_close(const struct lp_lua_search *search, const struct lp_facts *function) {
    bool uses_main = false, frees = frees_main(function);
    if (!lp_takes(function, 1)) return false;
    LP_EACH (call, function->calls) {
        struct lp_term state = call->arguments[0];
        bool is_main =
            lp_is_of_global(search, state, lp_lua_traits[search->family].main_is_in_global ? 1 : 2);
        if (lp_is_argument(state, 0)) return false;
        uses_main |= is_main;
        frees |= is_main && frees_main(callee_of(search, call));
    }
    return uses_main && frees;
}

/* It only returns a byte that lua_resume writes. */
static bool is_status(const struct lp_lua_search *search, const struct lp_facts *function) {
    struct lp_term field = function->result;
    if (!lp_is_getter(function) || function->accesses.count != 1 ||
        function->code.size > SMALL_GETTER || !lp_comes_from(field, 0, 1) || field.width != 1 ||
        field.number)
        return false;
    LP_EACH (access, search->found[LP_API_lua_resume]->accesses)
        if (access->is_store && access->width == 1 && access->address.number == field.last &&
            lp_comes_from(access->address, search->resumes_by_helper, 0))
            return true;
    return false;
}

static bool is_gettop(const struct lp_lua_search *search, const struct lp_facts *function) {
    return lp_is_getter(function) && !function->result.kind && lp_loads_field(function, 0, 8) &&
           lp_call_by_name(search, "pcall", function) &&
           lp_call_by_name(search, "select", function);
}

const char *lp_search_puc(struct lp_lua_search *search) {
    const struct lp_facts **found = search->found;
    const char *declined = find_resume(search);
    if (declined) return declined;
    found[LP_API_lua_closethread] = lp_only(search, is_closethread);
    found[LP_API_lua_resetthread] = lp_only(search, is_resetthread);
    found[has_continuations(search) ? LP_API_lua_pcallk : LP_API_lua_pcall] =
        lp_only(search, is_pcall);
    found[has_continuations(search) ? LP_API_lua_callk : LP_API_lua_call] =
        lp_only(search, is_call);
    if (found[LP_API_lua_pcall]) found[LP_API_lua_cpcall] = lp_only(search, is_cpcall);
    found[LP_API_lua_load] = lp_only(search, is_load);
    found[LP_API_lua_newstate] = lp_only(search, is_newstate);
    found[LP_API_lua_close] = lp_only(search, is_close);
    found[LP_API_lua_status] = lp_only(search, is_status);
    found[LP_API_lua_gettop] = lp_only(search, is_gettop);
    return NULL;
}
