/* shared.h: the source that reads the memory which the library shares with the launcher. */
#ifndef LP_COLLECT_SHARED_SHARED_H
#define LP_COLLECT_SHARED_SHARED_H

#include "cli/collect/shared/folding.h"
#include "cli/collect/shared/pools.h"
#include "cli/collect/tracks/unreached.h"

struct lp_shared {
    struct lp_intake *intake;
    struct lp_unreached *unreached;
    LP_ARRAY(struct lp_shared_pool *) pools;
    uint64_t pid_namespace; /* the launcher's */
    bool has_contact;       /* some thread has claimed a slot */
};

/* The reader's position in a thread's chunks, and its copy of the thread's cache. */
struct lp_stream {
    struct lp_shared *shared;
    struct lp_intake *intake;
    struct lp_track *track;
    struct lp_shared_pool *pool;
    uint32_t chunk, offset;
    uint32_t seal, links; /* the slot's when it was adopted; the chunks entered */
    uint64_t lost, gap_stamp;
    uint64_t announced_pause, ended_pause; /* the stamps at which they began; the first may be 0 */
    struct lp_described {
        uint32_t id : 27;  /* a text, function, stack or target */
        uint32_t type : 5; /* of the record that described it */
    } * places;
    LP_ARRAY(struct lp_frame) frames; /* of the stack being described */
    struct lp_counted {
        uint64_t seen; /* the counter's value, as far as it has been recorded */
        uint32_t stack;
        bool counts_calls; /* in place of instructions */
    } * counted;           /* by place */
    uint64_t next_count;
    struct lp_fold fold; /* empty between two drains */
};

_Static_assert(LP_LONG_TYPES <= 1 << 5 && LP_MAX_IDS < 1 << 27, "a description fits its word");

/* The id that a record of `type` put at a place, or 0. */
static inline uint32_t lp_stream_id(const struct lp_stream *stream, uint64_t place, unsigned type) {
    bool known = place < LP_CACHE_PLACES && stream->places && stream->places[place].type == type;
    return known ? stream->places[place].id : 0;
}

static inline uint32_t lp_stream_stack(const struct lp_stream *stream, uint64_t place) {
    return lp_stream_id(stream, place, LP_LONG_STACK_END);
}

/* A private copy of a long record's payload, followed by zeros. */
struct lp_payload {
    uint64_t time;
    const void *bytes;
    size_t size;
};

/* records.def names one for each type of long record. It returns false if the library cannot have
 * written that record. */
typedef bool lp_payload_reader(struct lp_stream *stream, struct lp_payload payload);

#endif
