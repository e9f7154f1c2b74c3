/* elapsed.h: how long a run would have taken if no thread had been kept from a CPU.
 *
 * Each moment counts by the share of the threads that wanted a CPU which had one, and in full if
 * none wanted one. So sleep counts, threads that work side by side count once, and so does a parent
 * that waits for its child.
 */
#ifndef LP_COMPARE_ELAPSED_H
#define LP_COMPARE_ELAPSED_H

#include "src/model/model.h"

struct lp_elapsed {
    struct lp_observer observer;
    LP_ARRAY(struct lp_elapsed_edge) edges;
    uint64_t ns, cpu_ns; /* after the finish */
};

/* It holds no memory after the model's finish. */
void lp_elapsed_init(struct lp_elapsed *elapsed, struct lp_model *model);

#endif
