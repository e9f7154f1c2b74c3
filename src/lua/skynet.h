/* skynet.h: the name of the skynet service that a Lua state runs. */
#ifndef LP_LUA_SKYNET_H
#define LP_LUA_SKYNET_H

#include "src/lua/tables.h"

#define LP_SKYNET_EXPORT "skynet_context_new"

/* Returns false if the state is no service's, or has not been told its name yet. */
bool lp_skynet_service(struct lp_tables *tables, char *name, size_t size);

#endif
