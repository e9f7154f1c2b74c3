/* caller.h: lets a hook see the registers of the code that called the hooked function. */
#ifndef LP_PRELOAD_MEMORY_CALLER_H
#define LP_PRELOAD_MEMORY_CALLER_H

#include "preload/core/guest.h"
#include "src/elf/unwind.h"

/* What LP_ENTRY_WITH_CALLER leaves on the stack. */
struct lp_hooked_call {
    uint64_t kept[LP_KEPT_COUNT];
    uint64_t return_address;
};

static inline void lp_caller_frame(const struct lp_hooked_call *caller,
                                   struct lp_machine_frame *frame) {
    static const uint8_t numbers[] = {LP_KEPT_BY_CALLEE};
    *frame = (struct lp_machine_frame){caller->return_address, {[LP_SP] = (uint64_t)(caller + 1)}};
    for (size_t i = 0; i < LP_KEPT_COUNT; i++) frame->registers[numbers[i]] = caller->kept[i];
}

#endif
