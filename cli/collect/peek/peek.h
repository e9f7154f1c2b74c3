/* peek.h: the source that reads a program's memory from outside, without stopping it. */
#ifndef LP_COLLECT_PEEK_PEEK_H
#define LP_COLLECT_PEEK_PEEK_H

#include "cli/collect/tracks/intake.h"
#include "cli/process/remote.h"
#include "cli/process/stacks.h"

#define LP_PREFETCHES 4096

struct lp_peek {
    struct lp_intake *intake;
    struct lp_remote remote;
    struct lp_prefetch prefetches[LP_PREFETCHES]; /* by a hash of the lua_State's address */
};

static inline struct lp_lua_view lp_view_of(struct lp_peek *peek, const struct lp_track *track,
                                            uint64_t tagged_state) {
    struct lp_process_image *image = track->image;
    return (struct lp_lua_view){
        &peek->intake->namer,
        {track->pid, image->folder},
        &image->frames,
        &peek->remote.memory,
        &image->runtimes[(tagged_state >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES].layout,
        tagged_state & LP_ADDRESS_MASK,
        &image->code};
}

#endif
