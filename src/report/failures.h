/* failures.h: groups the errors that end coroutines by where they were raised. */
#ifndef LP_REPORT_FAILURES_H
#define LP_REPORT_FAILURES_H

#include "src/report/findings.h"

struct lp_failure_cause {
    uint32_t stack;
    enum lp_failure kind;
    uint64_t count, same_objects;
    uint64_t begin, end; /* the last slice of the first one */
    uint64_t last;
    char *message; /* the first that was kept, or NULL */
    bool messages_differ;
};

struct lp_failures {
    struct lp_observer observer;
    LP_ARRAY(struct lp_failure_cause) causes;
    struct lp_map index;
};

void lp_failures_init(struct lp_failures *failures, struct lp_model *model);

/* Whether it is a fault of the program's, and so a finding. */
static inline bool lp_is_fault(const struct lp_failure_cause *cause) {
    return cause->kind == LP_FAILURE_FAULT && 2 * cause->same_objects < cause->count;
}

void lp_failures_find(const struct lp_failures *failures, struct lp_findings *findings);

/* The first line of a message, without the position that the stack's lead frame gives too. For the
 * caller to free. */
char *lp_message_label(struct lp_lens *lens, uint32_t stack, const char *message);

/* The coroutines that were ended on purpose, in words for the caller to free; NULL for none. */
char *lp_endings_text(const struct lp_failures *failures, struct lp_lens *lens);

/* Of all causes. A recording may have more failed coroutines, whose errors it does not hold. */
uint64_t lp_failures_count(const struct lp_failures *failures);

void lp_failures_release(struct lp_failures *failures);

#endif
