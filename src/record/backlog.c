#include "src/record/backlog.h"

#include <string.h>

const struct lp_backlog_part *lp_backlog_at(const struct lp_backlog *backlog, uint64_t time) {
    const struct lp_backlog_part *part = backlog->parts.items + backlog->parts.count - 1;
    while (part > backlog->parts.items && part->begin > time) part--;
    return part;
}

void lp_backlog_keep_from(struct lp_backlog *backlog, const struct lp_backlog_part *part) {
    while (part > backlog->parts.items && !part->opens_segment) part--;
    backlog->parts.count -= (size_t)(part - backlog->parts.items);
    memmove(backlog->parts.items, part, backlog->parts.count * sizeof *part);
}
