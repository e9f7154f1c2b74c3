/* console.h: what has become of the lines of lp_collector_send_line. */
#ifndef LP_COLLECT_CONSOLE_H
#define LP_COLLECT_CONSOLE_H

#include "cli/collect/collector.h"
#include "src/wire/pool.h"

/* Both go by the process that is furthest ahead, since most processes take no lines at all. */
struct lp_console {
    uint32_t taken; /* the number of the last line that was taken, from 1; or 0 */
    uint32_t room;  /* how many more can be sent before one is lost */
};

/* `sent` counts all lines so far. */
struct lp_console lp_collector_console(const struct lp_collector *collector, uint32_t sent);

#endif
