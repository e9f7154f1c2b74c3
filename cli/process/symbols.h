/* symbols.h: turns what a stack reader found into functions with names.
 *
 * A Lua function takes its name from its defining line. If the source cannot be read, it takes the
 * first name that it is seen to be called by.
 */
#ifndef LP_PROCESS_SYMBOLS_H
#define LP_PROCESS_SYMBOLS_H

#include <sys/types.h>

#include "src/model/names.h"

#define LP_CACHED_SOURCES 16

struct lp_symbols_cache {
    struct lp_names *names;
    LP_ARRAY(uint8_t) progress; /* by function: how far its naming has come */
    struct lp_source_file {
        uint32_t path; /* a text */
        char *content; /* NULL if it cannot be read */
        size_t size;
    } files[LP_CACHED_SOURCES];
    unsigned next_file;
};

/* Where to look for a process's source files. */
struct lp_whereabouts {
    pid_t pid; /* 0 if it may not be looked into */
    const char *folder;
};

/* `chunk` is the text of the chunk name, as Lua holds it. */
uint32_t lp_symbols_lua_function(struct lp_symbols_cache *cache, struct lp_whereabouts where,
                                 uint32_t chunk, int32_t defined, uint32_t shape);

/* `name` is empty if no module holds the function. */
uint32_t lp_symbols_c_function(struct lp_symbols_cache *cache, const char *name);

/* A remark that stands in a frame's place; and the one for frames that were left out. */
uint32_t lp_symbols_remark(struct lp_symbols_cache *cache, const char *remark);
uint32_t lp_symbols_gap(struct lp_symbols_cache *cache);

/* The function to show for one that was called by `name`, which may be empty. */
uint32_t lp_symbols_called_as(struct lp_symbols_cache *cache, uint32_t function, const char *name);

void lp_symbols_free(struct lp_symbols_cache *cache);

#endif
