/* match.h: finds a loaded function in a source, or finds that it was compiled from other text.
 *
 * The text that a function was compiled from always matches it. Other text does only if it differs
 * in nothing that the clues show, such as an operator or the function's own name.
 */
#ifndef LP_SOURCE_MATCH_H
#define LP_SOURCE_MATCH_H

#include "src/source/outline.h"
#include "src/wire/descriptions.h"

struct lp_loaded_function {
    int32_t defined, last_defined; /* the first is 0 for a main chunk */
    uint32_t shape;
    const struct lp_clue *clues;
    size_t clue_count; /* at most LP_MAX_CLUES */
    uint64_t fingerprint;
};

/* Sets it to a hash of the other members. */
void lp_take_fingerprint(struct lp_loaded_function *function);

enum lp_likeness {
    LP_OTHER_TEXT,
    LP_UNTESTED,   /* too many functions start on its line */
    LP_SAME_LINES, /* but several definitions match, or it is the whole text in a host's wrapper */
    LP_SAME_FUNCTION /* and so has a name */
};

struct lp_match {
    enum lp_likeness likeness;
    struct lp_slice name; /* empty for an anonymous function */
    struct lp_slice text; /* of the function */
    uint32_t words;       /* of its definition */
};

/* Takes time in proportion to the functions that start on that line, without their inner ones. */
struct lp_match lp_match_in(const struct lp_outline *outline,
                            const struct lp_loaded_function *function);

#endif
