/* owner_outputs.h: Lua states and handlers in the summary and in JSON. */
#ifndef LP_REPORT_OWNER_OUTPUTS_H
#define LP_REPORT_OWNER_OUTPUTS_H

#include "src/report/owners.h"
#include "src/report/table.h"

/* A table of at most `rows` notable owners, after a blank line. */
void lp_summarise_owners(const struct lp_owners *owners, size_t rows, struct lp_screen screen,
                         FILE *out);

/* The same on one line. */
void lp_mention_owners(const struct lp_owners *owners, struct lp_screen screen, FILE *out);

/* An item of `vms`, or of `handlers`. */
cJSON *lp_vm_json(const struct lp_names *names, const struct lp_owner *vm);
cJSON *lp_handler_json(const struct lp_names *names, const struct lp_owner *handler);

#endif
