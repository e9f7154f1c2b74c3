/* modules.h: adds up the wall time of `require`, by the name of the module. */
#ifndef LP_REPORT_MODULES_H
#define LP_REPORT_MODULES_H

#include "src/model/model.h"

struct lp_module {
    char *name;
    uint64_t total_ns, self_ns; /* with and without the modules that it loads */
};

/* At the finish `list` has the largest total first. */
struct lp_modules {
    struct lp_observer observer;
    LP_ARRAY(struct lp_module) list;
    struct lp_map index;
    LP_ARRAY(struct lp_module_spans) threads; /* by handle */
};

void lp_modules_init(struct lp_modules *modules, struct lp_model *model);
void lp_modules_free(struct lp_modules *modules);

#endif
