#include "cli/collect/console.h"

#include "cli/collect/parts.h"

#define BACKLOG (LP_CONSOLE_LINES - 1)

/* A pool counts only the lines since it was made. */
struct lp_console lp_collector_console(const struct lp_collector *collector, uint32_t sent) {
    struct lp_console console = {0, 0};
    LP_EACH (pool, collector->shared.pools) {
        const struct lp_pool_header *header = (*pool)->map.header;
        uint32_t taken = header->lines_taken, waiting = header->lines_sent - taken;
        if (waiting < BACKLOG) console.room = LP_MAX(console.room, BACKLOG - waiting);
        if (taken && waiting < sent) console.taken = LP_MAX(console.taken, sent - waiting);
    }
    return console;
}
