/* spots.h: adds up a profile by function, by line or by file. One of those is a spot. */
#ifndef LP_REPORT_SPOTS_H
#define LP_REPORT_SPOTS_H

#include "src/report/lens.h"
#include "src/report/profile.h"

/* The first is for a request that leaves the choice to its output. */
enum lp_grouping { LP_BY_DEFAULT, LP_BY_FUNCTION, LP_BY_LINE, LP_BY_FILE };

/* Equal for two stacks if their innermost frames are at the same spot. */
uint64_t lp_spot_key(const struct lp_names *names, enum lp_grouping by, uint32_t stack);

/* "render a.lua:1", "render a.lua:3" or "src/a.lua". An unknown line is "render a.lua:?". For the
 * caller to free, and not yet clean for any medium. */
char *lp_spot_label(const struct lp_names *names, enum lp_grouping by, uint32_t stack);

/* The source of the innermost frame's line, without its indentation. Empty if it is not known. */
const char *lp_frame_source(const struct lp_names *names, uint32_t stack);

/* " (estimated)" if a stack is an estimate and its lead frame is the one in doubt; else empty. */
const char *lp_doubt_text(struct lp_lens *lens, uint32_t stack, bool is_estimate);

/* A way to look at a profile. */
struct lp_angle {
    const struct lp_profile *profile;
    struct lp_lens *lens; /* NULL if no cause is wanted, and `is_users` is false */
    enum lp_detail detail;
    enum lp_grouping by;
    bool is_users; /* what library code costs goes to the user's line that called it */
};

/* The entry's stack from that angle; 0 if it is left out. */
uint32_t lp_stack_from(struct lp_angle angle, const struct lp_profile_entry *entry);

/* What a cost adds to the spot of a frame. A part is an estimate only if that frame is in doubt. */
static inline struct lp_amount lp_amount_at(enum lp_grouping by, struct lp_entry_cost cost,
                                            bool is_in_doubt) {
    uint64_t estimated = by == LP_BY_LINE ? cost.doubtful_line : cost.doubtful_function;
    return (struct lp_amount){cost.amount, is_in_doubt ? estimated : 0};
}

struct lp_spot_total {
    uint32_t stack;               /* one whose innermost frame is here */
    struct lp_amount self, total; /* a recursion counts once in the total */
    uint64_t calls;
    /* The frame that explains most of `self`. For library code it is the user's line that called
     * it, and else the native code that it ran. 0 if there is neither. */
    uint32_t cause;
    struct lp_amount cause_amount;
    bool cause_is_caller;
};

struct lp_spots {
    struct lp_spot_total *items; /* for the caller to free */
    size_t count, capacity;
};

/* The largest `self` first. */
struct lp_spots lp_rank_spots(struct lp_angle angle);

#endif
