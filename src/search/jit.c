/* jit.c: the signs of LuaJIT's functions. Its messages are all in one text, so the functions are
 * told by how they enter the interpreter, which is a single function in the unwind tables. */
#include "src/search/families.h"

#define SMALLEST_INTERPRETER 8192
#define ENTRY_SIZE 160
#define FEWEST_PROTECTED 3 /* functions that call lj_vm_cpcall */
#define ENTRIES_SIZE 1024  /* the four lie within this many bytes */
#define SMALL_FUNCTION 512

/* The interpreter's entries */

static bool is_entry(const struct lp_lua_search *search, struct lp_term target) {
    const struct lp_facts *around = lp_atlas_around(&search->atlas, (uint64_t)target.number);
    return target.kind == LP_TERM_NUMBER && around && around->code.size >= SMALLEST_INTERPRETER &&
           around->code.address != (uint64_t)target.number;
}

static bool follows_resume(const struct lp_lua_search *search, struct lp_term target) {
    return is_entry(search, target) &&
           (uint64_t)target.number - search->vm_resume - 1 < ENTRIES_SIZE;
}

/* A call of lj_vm_cpcall, whose fourth argument is a function to call under protection. */
static const struct lp_call_fact *protected_call(const struct lp_lua_search *search,
                                                 const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_atlas_function(&search->atlas, call->arguments[3]) &&
            follows_resume(search, call->target))
            return call;
    return NULL;
}

static bool protects(const struct lp_lua_search *search, const struct lp_facts *function) {
    return protected_call(search, function);
}

/* It takes a state and its arguments, looks at the status, and gives the state a C frame. */
static bool starts_as_resume(const struct lp_lua_search *search, uint64_t entry) {
    struct lp_facts facts = {lp_elf_bytes(search->atlas.elf, entry, PF_R | PF_X)};
    bool has_frame = false;
    facts.code.size = LP_MIN(facts.code.size, ENTRY_SIZE);
    lp_facts_read(&facts);
    LP_EACH (access, facts.accesses)
        has_frame |= access->stored.kind == LP_TERM_STACK && lp_comes_from(access->address, 0, 0);
    bool fits = has_frame && (facts.arguments & 3) == 3 && lp_loads_field(&facts, 0, 1);
    lp_facts_free(&facts);
    return fits;
}

/* The linker may have dropped lua_resume, but the interpreter calls lj_vm_resume too, for
 * coroutine.resume. Its other entries follow that one. */
static bool find_vm_resume(struct lp_lua_search *search) {
    LP_EACH (function, search->atlas.functions)
        LP_EACH (call, function->calls) {
            uint64_t target = (uint64_t)call->target.number;
            if (target == search->vm_resume ||
                target - function->code.address >= function->code.size ||
                !is_entry(search, call->target) || !starts_as_resume(search, target))
                continue;
            if (search->vm_resume) return false;
            search->vm_resume = target;
        }
    return search->vm_resume && lp_count_with(search, protects) >= FEWEST_PROTECTED;
}

/* The API */

/* lua_call and lua_pcall pass their count of results, plus 1. */
static bool passes_results(const struct lp_lua_search *search, const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_is_argument(call->arguments[0], 0) && lp_comes_from(call->arguments[2], 2, 0) &&
            call->arguments[2].number == 1 && follows_resume(search, call->target))
            return true;
    return false;
}

static bool is_call(const struct lp_lua_search *search, const struct lp_facts *function) {
    return lp_takes(function, 3) && passes_results(search, function);
}

static bool is_pcall(const struct lp_lua_search *search, const struct lp_facts *function) {
    return lp_takes(function, 4) && passes_results(search, function);
}

static bool is_resume(const struct lp_lua_search *search, const struct lp_facts *function) {
    LP_EACH (call, function->calls)
        if (lp_is_number(call->target, (int64_t)search->vm_resume) &&
            lp_is_argument(call->arguments[0], 0))
            return lp_takes(function, 2);
    return false;
}

static bool is_cpcall(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_call_fact *call = protected_call(search, function);
    return call && lp_is_argument(call->arguments[0], 0) && lp_is_argument(call->arguments[1], 1) &&
           lp_is_argument(call->arguments[2], 2);
}

/* A copy of it in luaL_loadbufferx refers to a reader as well. */
static bool is_loadx(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_call_fact *call =
        lp_takes(function, 5) ? protected_call(search, function) : NULL;
    return call && lp_is_argument(call->arguments[0], 0) &&
           call->arguments[2].kind == LP_TERM_STACK && lp_has_text(search, function, "?") &&
           lp_count_passed(search, function) == 1;
}

/* These two run a function on the main thread, and pass it nothing. */
static const struct lp_call_fact *bare_call(const struct lp_lua_search *search,
                                            const struct lp_facts *function) {
    const struct lp_call_fact *call = protected_call(search, function);
    return call && lp_is_number(call->arguments[1], 0) && lp_is_number(call->arguments[2], 0)
               ? call
               : NULL;
}

static bool is_close(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_call_fact *call = lp_takes(function, 1) ? bare_call(search, function) : NULL;
    return call && lp_is_of_global(search, call->arguments[0], 2);
}

static bool is_newstate(const struct lp_lua_search *search, const struct lp_facts *function) {
    const struct lp_call_fact *call = lp_takes(function, 2) ? bare_call(search, function) : NULL;
    return call && call->arguments[0].kind == LP_TERM_RESULT && lp_allocates_main(function);
}

/* It returns the state that it has made, with a function that complains of a panic. */
static bool is_default_newstate(const struct lp_lua_search *search,
                                const struct lp_facts *function) {
    const struct lp_facts *maker = search->found[LP_API_lua_newstate];
    if (!maker || function->arguments || function->code.size > SMALL_FUNCTION ||
        function->result.kind != LP_TERM_RESULT ||
        (uint64_t)function->result.number != maker->code.address)
        return false;
    LP_EACH (number, function->numbers)
        if (lp_has_text(search, lp_atlas_around(&search->atlas, *number),
                        "PANIC: unprotected error"))
            return true;
    return false;
}

const char *lp_search_jit(struct lp_lua_search *search) {
    const struct lp_facts **found = search->found;
    if (!find_vm_resume(search)) return LP_RESUME_UNSURE;
    found[LP_API_lua_pcall] = lp_only(search, is_pcall);
    found[LP_API_lua_resume] = lp_only(search, is_resume);
    found[LP_API_lua_call] = lp_only(search, is_call);
    found[LP_API_lua_cpcall] = lp_only(search, is_cpcall);
    found[LP_API_lua_loadx] = lp_only(search, is_loadx);
    found[LP_API_lua_close] = lp_only(search, is_close);
    found[LP_API_lua_newstate] = lp_only(search, is_newstate);
    found[LP_API_luaL_newstate] = lp_only(search, is_default_newstate);
    return NULL;
}
