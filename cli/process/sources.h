/* sources.h: finds the text that a loaded function was compiled from, on disk or in its chunk name.
 *
 * A file is looked at again whenever a function of it is new, and the texts that it had before are
 * kept, since old code may run beside new.
 */
#ifndef LP_PROCESS_SOURCES_H
#define LP_PROCESS_SOURCES_H

#include "cli/process/folders.h"
#include "src/source/editions.h"

/* Start it zeroed. */
struct lp_sources {
    LP_ARRAY(struct lp_chunk_texts *) chunks;
    struct lp_map places; /* a chunk name's hash to its place in `chunks` plus 1 */
    size_t bytes;
    struct lp_folders folders;
};

struct lp_sourcing {
    struct lp_choice choice; /* holds until the next call */
    bool has_changed;        /* its file was read, and does not have the function */
    uint64_t newest;         /* the hash of the latest text */
};

/* `chunk` is a path after an `@`, or else the code itself. */
struct lp_sourcing lp_sources_find(struct lp_sources *sources, struct lp_whereabouts where,
                                   const char *chunk, const struct lp_loaded_function *function);

void lp_sources_free(struct lp_sources *sources);

#endif
