/* facts.h: what a function of machine code does with its arguments, what it refers to, and what it
 * calls.
 *
 * Each instruction is followed once, with the values of one path that leads to it. So a fact holds
 * on some path, and a value that is computed in any but the plainest way is unknown.
 */
#ifndef LP_SEARCH_FACTS_H
#define LP_SEARCH_FACTS_H

#include "src/base/alloc.h"
#include "src/code/operations.h"

enum lp_term_kind {
    LP_TERM_UNKNOWN,
    LP_TERM_NUMBER,
    LP_TERM_ARGUMENT, /* or what is loaded through one */
    LP_TERM_STACK,    /* an address, from the stack pointer at the function's entry */
    LP_TERM_RESULT,   /* of a call to `number` */
};

/* A value. With `L` as argument 0, `L->a->b + 1` has a depth of 2, the offsets of `a` and `b` as
 * `first` and `last`, and the number 1. */
struct lp_term {
    int64_t number;
    int16_t first, last;
    uint8_t kind, argument, depth;
    uint8_t width; /* of the last load */
};

struct lp_call_fact {
    struct lp_term target, arguments[LP_ARGUMENTS];
    struct lp_term guard; /* a field of a field, if one was tested since the call before */
    bool is_part;         /* a jump to a part of the function that the compiler has moved away */
};

/* A load or a store, other than on the stack. */
struct lp_access {
    struct lp_term address, stored;
    uint8_t width;
    bool is_store;
};

struct lp_facts {
    struct lp_code code;
    LP_ARRAY(struct lp_call_fact) calls; /* and jumps to other functions */
    LP_ARRAY(struct lp_access) accesses;
    LP_ARRAY(uint64_t) numbers; /* addresses among them */
    struct lp_term result;
    unsigned arguments; /* a bit for each that it reads */
};

/* Fills in the rest from `code`. */
void lp_facts_read(struct lp_facts *facts);
void lp_facts_free(struct lp_facts *facts);

#endif
