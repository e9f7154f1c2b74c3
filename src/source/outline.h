/* outline.h: the functions that a source defines, and the names that it gives them. */
#ifndef LP_SOURCE_OUTLINE_H
#define LP_SOURCE_OUTLINE_H

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/source/tokens.h"

struct lp_definition_in_text {
    struct lp_slice name; /* such as "M.load" or "Account:close"; empty if it has none */
    const char *body;     /* its `(` */
    const char *end;      /* its `end`, or NULL if the text stops before that */
    int32_t line;         /* on which Lua takes it to start */
    int32_t body_line, last_line;
    uint32_t next;  /* the number of the first definition after its end */
    uint32_t words; /* a hash of its own names and literals, which look-alikes share */
    bool is_method;
};

struct lp_outline {
    struct lp_slice source;
    LP_ARRAY(struct lp_definition_in_text) definitions; /* in the order of the text, so by line */
    struct lp_map constants; /* the keys of the words that are declared `<const>` */
    int32_t last_line;       /* that has a token */
    bool is_foreign;         /* it has signs that no Lua has */
};

/* Takes time in proportion to the source, which must outlive the outline. */
struct lp_outline lp_outline_of(struct lp_slice source);
void lp_outline_free(struct lp_outline *outline);

/* "step" of "World.step" or "World:step", which is all that a call shows. */
struct lp_slice lp_last_part(struct lp_slice name);

#endif
