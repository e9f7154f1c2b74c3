/* notify.h: how the model calls its observers. */
#ifndef LP_MODEL_NOTIFY_H
#define LP_MODEL_NOTIFY_H

#include "src/model/entities.h"

#define LP_AUDIENCE(model, callback) (model)->audiences[LP_CALLBACK_NUMBER(callback)]

#define LP_IS_HEARD(model, callback)                                                               \
    (LP_AUDIENCE(model, callback)[0] && (model)->now >= (model)->window.begin)

/* The first few have a call of their own, whose target the processor then predicts. */
#define LP_NOTIFY(model, callback, ...)                                                            \
    do {                                                                                           \
        struct lp_observer *const *lp_each = LP_AUDIENCE(model, callback);                         \
        if (!LP_IS_HEARD(model, callback)) break;                                                  \
        lp_each[0]->callback(lp_each[0], __VA_ARGS__);                                             \
        if (!lp_each[1]) break;                                                                    \
        lp_each[1]->callback(lp_each[1], __VA_ARGS__);                                             \
        for (lp_each += 2; *lp_each; lp_each++) (*lp_each)->callback(*lp_each, __VA_ARGS__);       \
    } while (0)

#endif
