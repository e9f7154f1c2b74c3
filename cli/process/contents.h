/* contents.h: whether Lua can run in a program, going by its file and those of its libraries. */
#ifndef LP_CLI_CONTENTS_H
#define LP_CLI_CONTENTS_H

#include <stdbool.h>

#include "src/base/alloc.h"
#include "src/base/map.h"

struct lp_contents {
    bool is_unknown; /* the file cannot be read as a 64-bit program */
    bool has_lua;
    bool runs_more; /* it can start programs or load libraries, which may have Lua */
};

/* Start it zeroed. It remembers a file that has been deleted since. */
struct lp_contents_cache {
    struct lp_map numbers; /* by the hash of a path */
    LP_ARRAY(struct lp_known_file) files;
};

struct lp_contents lp_contents_of(struct lp_contents_cache *cache, const char *path);

/* The same for all that a shell runs for `command`, of which only the plainest are understood. */
struct lp_contents lp_contents_of_command(struct lp_contents_cache *cache, const char *command);

void lp_contents_free(struct lp_contents_cache *cache);

#endif
