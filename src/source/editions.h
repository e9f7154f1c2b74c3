/* editions.h: the texts that have been seen under one chunk name, and which of them a loaded
 * function was compiled from. A file that is edited while its program runs has several. */
#ifndef LP_SOURCE_EDITIONS_H
#define LP_SOURCE_EDITIONS_H

#include "src/source/match.h"

#define LP_MAX_EDITIONS 8

struct lp_edition {
    struct lp_outline outline; /* its source is a copy that the edition owns */
    uint64_t hash;             /* of the source */
    uint32_t label;            /* for the caller; 0 at first */
    bool is_late;              /* the caller says that it was written after the program began */
    LP_ARRAY(struct lp_match) matches;
    struct lp_map tried;  /* a function's fingerprint to its place in `matches` plus 1 */
    struct lp_map claims; /* the address of a function's text to the fingerprint that it gave */
};

/* Start it zeroed. */
struct lp_editions {
    LP_ARRAY(struct lp_edition) list; /* oldest first */
    size_t bytes;                     /* about what they take */
};

/* Copies a text, unless it is there already, and returns it. Past the limit, the oldest goes. */
struct lp_edition *lp_editions_add(struct lp_editions *editions, struct lp_slice source);

/* As lp_match_in, but each function is tried once. */
struct lp_match lp_edition_match(struct lp_edition *edition,
                                 const struct lp_loaded_function *function);

struct lp_choice {
    enum lp_likeness likeness;  /* LP_OTHER_TEXT also if the editions disagree on its name */
    struct lp_slice name;       /* with LP_SAME_FUNCTION */
    struct lp_edition *edition; /* that has its lines; NULL if none does, or it is unknown which */
    uint32_t words;             /* of its definition there */
    bool is_disputed;           /* they disagree on its name */
};

struct lp_choice lp_editions_choose(struct lp_editions *editions,
                                    const struct lp_loaded_function *function);

void lp_editions_free(struct lp_editions *editions);

#endif
