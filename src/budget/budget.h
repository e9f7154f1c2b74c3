/* budget.h: the limits of `luaprof check`, and their file. docs/reference/budgets.md describes it.
 */
#ifndef LP_BUDGET_BUDGET_H
#define LP_BUDGET_BUDGET_H

#include "src/base/alloc.h"
#include "src/base/text.h"

enum lp_scope { LP_OF_RUN, LP_OF_COROUTINES, LP_OF_FUNCTIONS, LP_SCOPES };

enum lp_quantity {
    LP_STALL_TIME,
    LP_START_UP_TIME,
    LP_GAME_FRAME_TIME,
    LP_PAUSE_TIME,
    LP_HEAP_SIZE,
    LP_LEAKED,
    LP_FAILURES,
    LP_CPU_TIME,
    LP_CPU_PERCENT,
    LP_BLOCKED_TIME,
    LP_P99_TIME,
    LP_RESUMES,
    LP_INSTRUCTIONS,
    LP_ALLOCATED,
    LP_QUANTITIES
};

enum lp_unit { LP_NANOSECONDS, LP_PIECES, LP_PERCENT, LP_BYTES };

extern const struct lp_quantity_key {
    const char *key;
    enum lp_unit unit;
    bool of_run, of_entries; /* where it may stand */
} lp_quantities[LP_QUANTITIES];

extern const char *const lp_scope_keys[LP_SCOPES];

struct lp_entry {
    enum lp_scope scope;
    char *match;      /* NULL for the run */
    bool is_optional; /* it may match nothing */
    bool has[LP_QUANTITIES];
    double most[LP_QUANTITIES];
};

/* The first entry is the run's own. */
struct lp_budget {
    LP_ARRAY(struct lp_entry) entries;
};

/* `text` has a NUL after its `size` bytes. Returns NULL, or what is wrong and where, for the caller
 * to free. Either way the budget is for lp_budget_free. */
char *lp_budget_read(struct lp_budget *budget, const char *text, size_t size);

/* As JSON with an entry a line, for the caller to free. */
char *lp_budget_text(const struct lp_budget *budget);

bool lp_budget_limits(const struct lp_budget *budget, enum lp_quantity quantity);

void lp_budget_free(struct lp_budget *budget);

struct lp_figure lp_show_quantity(enum lp_quantity quantity, double value);

#endif
