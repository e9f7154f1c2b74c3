/* namer.h: turns what a stack reader found into functions with names.
 *
 * A Lua function takes its name and its lines from the text that it was compiled from. If that
 * cannot be found, it has no lines, and takes the first name that it is seen to be called by.
 */
#ifndef LP_PROCESS_NAMER_H
#define LP_PROCESS_NAMER_H

#include "cli/process/sources.h"
#include "src/lua/modules.h"
#include "src/model/names.h"

struct lp_naming {
    enum { LP_UNNAMED, LP_BY_SOURCE, LP_BY_FIRST_CALL, LP_BY_EACH_CALL } how;
    uint32_t words; /* of its definition */
};

/* Start it zeroed, apart from `names`. */
struct lp_namer {
    struct lp_names *names;
    LP_ARRAY(struct lp_naming) namings; /* by function */
    struct lp_map late_definitions;     /* of files that were written after their program began */
    struct lp_map variants; /* the functions that have been at one place; their number */
    struct lp_sources sources;
    struct lp_closure_index closures;
    LP_ARRAY(uint32_t) changed; /* the first few files that lacked a function of theirs */
    size_t warned;              /* of those */
};

/* `chunk` is the text of the chunk name, as Lua holds it. The fingerprint need not be set. */
uint32_t lp_namer_lua_function(struct lp_namer *namer, struct lp_whereabouts where, uint32_t chunk,
                               struct lp_loaded_function loaded);

/* `name` is empty if no module holds the function. */
uint32_t lp_namer_c_function(struct lp_namer *namer, const char *name);

/* A remark that stands in a frame's place; and the one for frames that were left out. */
uint32_t lp_namer_remark(struct lp_namer *namer, const char *remark);
uint32_t lp_namer_gap(struct lp_namer *namer);

/* The function to show for one that was called by `name`, which may be empty. */
uint32_t lp_namer_called_as(struct lp_namer *namer, uint32_t function, const char *name);

/* The next warning that a file has changed, for the caller to free; or NULL. */
char *lp_namer_next_warning(struct lp_namer *namer);

void lp_namer_free(struct lp_namer *namer);

#endif
