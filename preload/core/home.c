#include "preload/core/home.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "preload/core/libc.h"
#include "preload/core/probe.h"

/* The kernel maps nothing else this near to the top of a process's first stack. */
#define FIRST_STACK_REACH (UINT64_C(120) << 20)

#define ABOVE_DESCRIPTOR                                                                           \
    65536 /* the most that lies between a descriptor and the top of its stack */

/* pthread_getattr_np allocates, and so is not for a signal handler. libc puts the descriptor of
 * each later thread at the top of its stack, and in it the stack's start and size side by side. */
static bool find_in_descriptor(void) {
    struct lp_probe probe = lp_probe_new();
    uint64_t descriptor = (uint64_t)pthread_self();
    for (uint64_t at = descriptor; at < descriptor + lp_thread_descriptor_size(); at += 8) {
        uint64_t start = lp_peek(&probe.memory, at, 8), size = lp_peek(&probe.memory, at + 8, 8);
        if (!start || start >= descriptor || size >= start ||
            start + size - at > ABOVE_DESCRIPTOR || descriptor - start < 4096)
            continue;
        lp_self.home = start;
        lp_self.home_size = size;
        return true;
    }
    return false;
}

void lp_home_find(void) {
    if (find_in_descriptor()) return;
    uint64_t top = getauxval(AT_RANDOM);
    bool is_first = top && lp_self.slot->identity.tid == lp_self.slot->identity.pid;
    lp_self.home = is_first ? top - FIRST_STACK_REACH : 0;
    lp_self.home_size = is_first ? FIRST_STACK_REACH : UINT64_MAX;
}
