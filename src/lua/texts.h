/* texts.h: recognises a Lua that has no symbols by the texts in its constant data. */
#ifndef LP_LUA_TEXTS_H
#define LP_LUA_TEXTS_H

#include "src/lua/api.h"

/* Sets the family, release and version. Returns false if the bytes hold no known Lua. */
bool lp_lua_api_from_texts(struct lp_lua_api *api, const void *bytes, size_t size);

#endif
