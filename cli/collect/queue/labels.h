/* labels.h: the names that a program gives to zones, counters and coroutines, each as a function.
 * Both stages make them, and warn here of a wrong use of the API. */
#ifndef LP_COLLECT_QUEUE_LABELS_H
#define LP_COLLECT_QUEUE_LABELS_H

#include "src/model/event.h"
#include "src/model/names.h"

enum lp_misuse { LP_STRAY_END, LP_TOO_DEEP, LP_TOO_MANY_LABELS, LP_NOT_A_NUMBER };

struct lp_labels {
    struct lp_names *names;
    struct lp_sink *facts;
    struct lp_map all; /* by the hash of their text */
    unsigned misuses;  /* a bit for each that was warned of */
};

uint32_t lp_label_of(struct lp_labels *labels, const char *text);

/* Once for each kind. `label` may be 0. */
void lp_warn_misuse(struct lp_labels *labels, enum lp_misuse misuse, uint32_t label);

#endif
