/* probe.h: reads our own process's memory where a pointer may be stale or wrong.
 *
 * The kernel is asked about each page before it is touched. A probe remembers the answers, so it
 * must live for one short task only.
 */
#ifndef LP_PRELOAD_CORE_PROBE_H
#define LP_PRELOAD_CORE_PROBE_H

#include "src/lua/memory.h"

struct lp_probe {
    struct lp_memory memory;
    uint64_t readable[16]; /* page numbers */
    uint64_t unreadable;   /* the last such page */
};

/* While we are hushed, it can read nothing. */
struct lp_probe lp_probe_new(void);

/* For what the program passes to a call. Unless it `may_call` the kernel, it trusts any pointer but
 * NULL. */
struct lp_probe lp_probe_for_arguments(bool may_call);

#endif
