/* profile.h: one kind of cost by stack, such as CPU time or instructions.
 *
 * Rankings, trees and annotated source are made from a profile, and do not know what it measures.
 */
#ifndef LP_REPORT_PROFILE_H
#define LP_REPORT_PROFILE_H

#include "src/base/text.h"
#include "src/report/functions.h"

/* Which frames a stack has. Each level includes those before it. */
enum lp_detail { LP_LUA_FRAMES, LP_NATIVE_FRAMES, LP_INTERPRETER_FRAMES, LP_DETAILS };

/* A sample's stack at a level of detail. It may add stacks to `names`, so the replay into those
 * must be over. */
uint32_t lp_detailed_stack(struct lp_names *names, uint32_t stack, uint32_t native,
                           enum lp_detail detail);

/* The frame that is in doubt when a sample is an estimate: the innermost that Lua knows of. */
uint32_t lp_doubtful_frame(const struct lp_names *names, uint32_t stack);

struct lp_amount {
    uint64_t all, estimated; /* the second is a part of the first */
};

static inline void lp_amount_add(struct lp_amount *sum, struct lp_amount more) {
    sum->all += more.all;
    sum->estimated += more.estimated;
}

/* Whether outputs mark it as an estimate. */
static inline bool lp_is_estimate(struct lp_amount amount) {
    return amount.estimated > amount.all / 5;
}

struct lp_cost_unit {
    const char *heading, *self_heading; /* "CPU" and "SELF CPU" */
    const char *noun;                   /* "CPU time" */
    struct lp_figure (*show)(uint64_t amount);
};

struct lp_entry_cost {
    uint64_t amount;
    uint64_t doubtful_line,
        doubtful_function; /* parts of the amount; the first includes the second */
    uint64_t calls;        /* of the innermost function */
};

/* The cost of a sample with these flags. */
struct lp_entry_cost lp_cost_of(uint64_t amount, unsigned sample_flags);

struct lp_profile_entry {
    uint32_t stacks[LP_DETAILS];
    struct lp_entry_cost cost;
};

/* Start it zeroed but for `names` and `unit`. */
struct lp_profile {
    struct lp_names *names;
    const struct lp_cost_unit *unit;
    LP_ARRAY(struct lp_profile_entry) entries;
    struct lp_map index; /* an entry's two stacks to its place plus 1 */
    uint64_t total;
    bool has_calls, has_native, lacks_lines;
};

/* `native` may be 0. An amount at stack 0 counts only in the total. */
void lp_profile_add(struct lp_profile *profile, uint32_t stack, uint32_t native,
                    struct lp_entry_cost cost);

/* Makes the profile ready to be read, after the replay and the last addition. */
void lp_profile_finish(struct lp_profile *profile);

void lp_profile_free(struct lp_profile *profile);

struct lp_profile lp_profile_of_instructions(const struct lp_functions *functions);

struct lp_cpu_profile {
    struct lp_observer observer;
    struct lp_profile profile;
    LP_ARRAY(uint64_t) unsampled_ns; /* by body */
};

void lp_cpu_profile_init(struct lp_cpu_profile *cpu, struct lp_model *model);
void lp_cpu_profile_free(struct lp_cpu_profile *cpu);

#endif
