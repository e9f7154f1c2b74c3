/* chain.h: the C frames of a stopped thread. */
#ifndef LP_ATTACH_CHAIN_H
#define LP_ATTACH_CHAIN_H

#include "cli/attach/objects.h"

#define LP_LONGEST_CHAIN 512

struct lp_chain {
    const struct lp_objects *objects;
    uint64_t frames[LP_LONGEST_CHAIN]; /* innermost first; within the call, for all but the first */
    size_t count;                      /* 0 if not even the first can be unwound */
    enum lp_chain_end {
        LP_CHAIN_CUT,       /* there may be more frames */
        LP_CHAIN_OUTERMOST, /* the last is marked so, or never returns */
        LP_CHAIN_UNCALLED,  /* no call has made the frame before it, which thus began a fiber */
        LP_CHAIN_IN_HANDLER /* of a signal */
    } end;
};

/* It ends at the first frame that is in no object, if not before. */
void lp_chain_read(struct lp_chain *chain, struct lp_objects *objects, pid_t tid,
                   const struct lp_position *position);

#endif
