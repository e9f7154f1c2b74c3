/* texts.h: recognises a Lua by the texts in its constant data, which remain when its symbols are
 * stripped. */
#ifndef LP_LUA_TEXTS_H
#define LP_LUA_TEXTS_H

#include "src/lua/api.h"

/* Whether the bytes hold a message that every Lua has, even one of a family that is not known. */
bool lp_lua_is_mentioned(const void *bytes, size_t size);

/* Copies the text in which a Lua of this family states its version. Returns whether there is one.
 */
bool lp_lua_find_banner(enum lp_lua_family family, const void *bytes, size_t size,
                        char out[LP_BANNER_SIZE]);

/* Sets the family, release and version. Returns false if the bytes hold no known Lua. */
bool lp_lua_api_from_texts(struct lp_lua_api *api, const void *bytes, size_t size);

#endif
