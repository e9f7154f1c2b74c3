/* nginx.h: tells the phase and the location for which nginx starts a coroutine. */
#ifndef LP_PRELOAD_LUA_NGINX_H
#define LP_PRELOAD_LUA_NGINX_H

#include "preload/loader/dynamic.h"

/* Set once nginx's Lua module is loaded. */
extern LP_HIDDEN _Atomic bool lp_is_nginx;

/* For each object that is loaded. */
void lp_nginx_examine(struct lp_dynamic object);

/* Within a write, for a coroutine that nginx itself starts. Any other may name a request that has
 * been freed. */
void lp_nginx_record_handler(uint64_t stamp, uint64_t tagged_state);

#endif
