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

/* How much of a name tells what the fiber is for. That is none of the names that Tarantool gives by
 * default, and not the peer in "server/127.0.0.1:4711". */
static inline size_t lp_fiber_name_length(const char *name) {
    if (!strcmp(name, "lua") || !strcmp(name, "main") || !strcmp(name, "pool")) return 0;
    const char *slash = strchr(name, '/');
    return slash && strchr(slash, ':') ? (size_t)(slash - name) : strlen(name);
}

#endif
