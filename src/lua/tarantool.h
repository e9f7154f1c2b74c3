/* tarantool.h: the names of Tarantool's fibers, in its `struct fiber`.
 *
 * That starts with the stack pointer which the fiber had when it last left the thread. The rest
 * differs between releases. `memory` may be NULL where the fiber is known to be alive.
 */
#ifndef LP_LUA_TARANTOOL_H
#define LP_LUA_TARANTOOL_H

#include "src/lua/memory.h"

#define LP_FIBER_SIZE 768       /* holds the name in every release */
#define LP_INLINE_FIBER_NAME 40 /* the room for a name in the fiber itself */

/* Whether the word at `offset` points just past itself, where a fiber keeps a short name. */
static inline bool lp_fiber_has_inline_name(struct lp_memory *memory, uint64_t fiber,
                                            unsigned offset) {
    return lp_peek(memory, fiber + offset, 8) == fiber + offset + 8;
}

/* The offset of the pointer to a fiber's name. It is 0 if this one has a long name, or is no fiber.
 */
static inline unsigned lp_fiber_name_offset(struct lp_memory *memory, uint64_t fiber) {
    for (unsigned offset = 8; offset < LP_FIBER_SIZE; offset += 8)
        if (lp_fiber_has_inline_name(memory, fiber, offset)) return offset;
    return 0;
}

/* The part of a name that tells what the fiber is for, and its length. The names that Tarantool
 * gives by default have none, and the peer in "server/127.0.0.1:4711" is left out. */
static inline const char *lp_fiber_purpose(const char *name, size_t *length) {
    const char *slash = strchr(name, '/');
    *length = slash && strchr(slash, ':') ? (size_t)(slash - name) : strlen(name);
    if (!strcmp(name, "lua") || !strcmp(name, "main") || !strcmp(name, "pool")) *length = 0;
    if (!strstr(name, " (net.box)")) return name;
    *length = strlen("net.box");
    return "net.box";
}

#endif
