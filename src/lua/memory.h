/* memory.h: memory that may belong to another process, or to nobody.
 *
 * All of src/lua reads through this, never writes, and calls nothing that is unsafe in a signal
 * handler. A NULL `memory` reads this process directly, for addresses known to be good.
 */
#ifndef LP_LUA_MEMORY_H
#define LP_LUA_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "src/wire/mix.h"

struct lp_memory {
    bool (*read)(struct lp_memory *memory, uint64_t address, void *out, size_t size);
};

/* An unsigned little-endian value of up to 8 bytes. Unreadable memory reads as 0. */
LP_INLINE uint64_t lp_peek(struct lp_memory *memory, uint64_t address, size_t size) {
    uint64_t value = 0;
    if (!memory) {
        memcpy(&value, (const void *)(uintptr_t)address, size);
        return value;
    }
    uint64_t checked = 0;
    return memory->read(memory, address, &checked, size) ? checked : 0;
}

LP_INLINE int32_t lp_peek_int(struct lp_memory *memory, uint64_t address) {
    return (int32_t)lp_peek(memory, address, 4);
}

/* Copies a C string, cut to fit `size`, and returns its length. `memory` is not NULL. */
static inline size_t lp_peek_text(struct lp_memory *memory, uint64_t address, char *out,
                                  size_t size) {
    size_t length = 0;
    while (address && length + 1 < size) {
        size_t step = 64 - (address + length) % 64; /* never past a page */
        if (step > size - 1 - length) step = size - 1 - length;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only lp_peek takes NULL
        if (!memory->read(memory, address + length, out + length, step)) break;
        size_t found = strnlen(out + length, step);
        length += found;
        if (found < step) break;
    }
    out[length] = '\0';
    return length;
}

#endif
