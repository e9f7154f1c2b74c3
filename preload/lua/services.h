/* services.h: tells the name of a skynet service when its state starts its first coroutine. The
 * launcher reads it too, but a brief service is gone before it looks.
 */
#ifndef LP_PRELOAD_LUA_SERVICES_H
#define LP_PRELOAD_LUA_SERVICES_H

#include "preload/loader/dynamic.h"

extern LP_HIDDEN _Atomic bool lp_has_services;

/* For each object that is loaded. */
void lp_services_examine(struct lp_dynamic object);

/* Within a write, for a coroutine that starts. */
void lp_service_record_name(uint64_t tagged_state);

/* A state is about to be closed, and the next may take its address. */
void lp_service_forget(uint64_t global);

#endif
