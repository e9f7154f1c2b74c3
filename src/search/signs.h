/* signs.h: the questions that are asked of a function, to tell whether it is one of Lua's.
 *
 * A function is taken only if it alone shows all the signs that are asked for. Those always include
 * what it does with its arguments, since a compiler may make a copy of it that has other ones.
 */
#ifndef LP_SEARCH_SIGNS_H
#define LP_SEARCH_SIGNS_H

#include "src/search/atlas.h"

struct lp_lua_search {
    struct lp_atlas atlas;
    enum lp_lua_family family;
    const struct lp_facts *found[LP_API_COUNT];
    int global;                          /* the offset of the global state in a lua_State */
    const struct lp_facts *gethook_user; /* debug.gethook */
    bool resumes_by_helper;              /* see struct lp_lua_api */
    uint64_t vm_resume;                  /* where LuaJIT's interpreter is entered for a resume */
};

typedef bool lp_signs(const struct lp_lua_search *search, const struct lp_facts *function);

/* The one function that shows the signs; NULL if there is none, or several. */
const struct lp_facts *lp_only(const struct lp_lua_search *search, lp_signs *signs);
size_t lp_count_with(const struct lp_lua_search *search, lp_signs *signs);

/* Of terms */

static inline bool lp_is_number(struct lp_term term, int64_t number) {
    return term.kind == LP_TERM_NUMBER && term.number == number;
}

/* Whether it is an argument, or comes from one through `depth` loads. Anything may be added. */
static inline bool lp_comes_from(struct lp_term term, unsigned argument, unsigned depth) {
    return term.kind == LP_TERM_ARGUMENT && term.argument == argument && term.depth == depth;
}

static inline bool lp_is_argument(struct lp_term term, unsigned argument) {
    return lp_comes_from(term, argument, 0) && !term.number;
}

/* Whether it points into the global state of argument 0, or with a depth of 2 is a field of that.
 */
static inline bool lp_is_of_global(const struct lp_lua_search *search, struct lp_term term,
                                   unsigned depth) {
    return lp_comes_from(term, 0, depth) && term.first == search->global;
}

/* Of functions. One that is NULL shows no sign. */

/* Whether it reads its first `count` arguments, and no other. */
static inline bool lp_takes(const struct lp_facts *function, unsigned count) {
    return function && function->arguments == (1u << count) - 1;
}

/* Compilers keep the functions of a file in their order, or nearly. */
static inline bool lp_are_neighbours(const struct lp_facts *one, const struct lp_facts *other) {
    return one && other && one != other && labs(one - other) <= 3;
}

static inline bool lp_is_call_of(const struct lp_call_fact *call, const struct lp_facts *callee) {
    return callee && lp_is_number(call->target, (int64_t)callee->code.address);
}

/* Whether the call is f(L, a function, ...), where L is the caller's argument 0. */
bool lp_passes_function(const struct lp_lua_search *search, const struct lp_call_fact *call);

bool lp_has_call(const struct lp_facts *caller, const struct lp_facts *callee);
bool lp_share_callee(const struct lp_facts *one, const struct lp_facts *other);

bool lp_has_number(const struct lp_facts *function, uint64_t number);

/* Whether it refers to a text that starts with `start`. */
bool lp_has_text(const struct lp_lua_search *search, const struct lp_facts *function,
                 const char *start);

/* Whether it loads a field of that many bytes from an argument. */
bool lp_loads_field(const struct lp_facts *function, unsigned argument, unsigned width);

size_t lp_count_stores(const struct lp_facts *function);

#define LP_SMALLEST_MAIN 256 /* bytes of a main thread with its global state */

/* Whether it calls argument 0 as an allocator, for a new block of such a size. */
bool lp_allocates_main(const struct lp_facts *function);

/* Whether it takes one argument, and neither calls nor writes. */
bool lp_is_getter(const struct lp_facts *function);

/* How many functions it takes the address of. */
size_t lp_count_passed(const struct lp_lua_search *search, const struct lp_facts *function);

/* A call of `callee` by a function that a table registers as `name`, or by one that has a text;
 * or NULL. */
const struct lp_call_fact *lp_call_by_name(const struct lp_lua_search *search, const char *name,
                                           const struct lp_facts *callee);
const struct lp_call_fact *lp_call_by_text(const struct lp_lua_search *search, const char *start,
                                           const struct lp_facts *callee);

#endif
