/* fake_lua.h: a suspended coroutine of PUC Lua, built byte by byte in memory of its own.
 *
 * It is in this chunk, "@app.lua". Its offsets are stated here anew, not taken from src/lua.
 *
 *     10 local function body()
 *     12     step()
 *     14 end
 *     20 function step()
 *     23     coroutine.yield()      or, while it recurses, step()
 *     25 end
 */
#ifndef LP_TESTS_FAKE_LUA_H
#define LP_TESTS_FAKE_LUA_H

#include "src/lua/layout.h"

#define FAKE_BASE UINT64_C(0x55550000)
#define FAKE_YIELD UINT64_C(0x401230) /* the code of coroutine.yield */

enum structure { STOCK, STRING, PROTO, CLOSURE, STATE, CALL_INFO };

/* A host's change: `size` bytes more in a structure, before the field at offset `at`. */
struct insertion {
    enum structure structure;
    unsigned at, size;
};

struct fake_lua {
    struct lp_memory memory; /* refuses what is outside `bytes` */
    const struct release *release;
    struct insertion insertion;
    const char *chunk_name;
    uint64_t state;
    size_t used;
    uint8_t bytes[1 << 16];
};

/* For 5.3, 5.4 and 5.5. The stack has `steps` frames of step(). The caller frees the result. */
struct fake_lua *fake_lua_new(enum lp_lua_family family, struct insertion insertion,
                              const char *chunk_name, unsigned steps);

#endif
