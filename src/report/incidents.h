/* incidents.h: groups the stalls of a running program into stretches of time that are worth saving,
 * and says when each is to be saved. It touches no file. */
#ifndef LP_REPORT_INCIDENTS_H
#define LP_REPORT_INCIDENTS_H

#include "src/report/stalls.h"

#define LP_INCIDENT_MARGIN UINT64_C(500000000) /* before the first stall, and after the last */

struct lp_incident {
    uint64_t begin, end;   /* of its stalls so far */
    uint64_t admits_until; /* a stall that begins later is another incident's */
    uint64_t next_draft;   /* when a stall that goes on is next to be saved as far as it has come */
    uint64_t stalls;       /* that are over */
    bool is_closed;
    bool is_of_request; /* it began with a slow request, which counts as a stall here */
    unsigned number;    /* for the caller; 0 until it has been saved */
    struct {
        uint64_t length;
        bool goes_on;
        char *label; /* not yet clean for any medium */
    } worst;
};

/* Which incidents stay saved when there are more than may be. */
enum lp_keeping { LP_KEEP_FIRST = 1, LP_KEEP_WORST, LP_KEEP_LATEST };

struct lp_incidents {
    struct lp_stall_listener listener;
    struct lp_lens *lens;
    uint64_t longest; /* a stall is followed for this long */
    size_t most;
    enum lp_keeping keeping;           /* may be set before the first stall */
    LP_ARRAY(struct lp_incident) list; /* the closed ones stay until they are displaced */
    size_t first_open;
    uint64_t kept_from; /* set by the caller: what ended before this can no longer be saved */
    uint64_t beyond_most, too_late; /* stalls in no incident that is kept */
};

/* Give `listener` to lp_stalls_listen, with the same threshold. */
void lp_incidents_init(struct lp_incidents *incidents, struct lp_lens *lens, uint64_t threshold,
                       size_t most);

/* A request that took too long, which has just ended. */
void lp_incidents_add_request(struct lp_incidents *incidents, const struct lp_finding *slow);

/* After a look: the next incident to be saved, from its margin up to `now`; or NULL. One that is
 * not closed comes again. At the recording's end, `now` is UINT64_MAX. */
struct lp_incident *lp_incidents_due(struct lp_incidents *incidents, uint64_t now);

/* After a save: the saved incident that is now one too many, or NULL. */
struct lp_incident *lp_incidents_surplus(struct lp_incidents *incidents);

/* Once its file is gone. Pointers to incidents are then stale. */
void lp_incidents_displace(struct lp_incidents *incidents, struct lp_incident *incident);

/* The earliest time that an incident, open or yet to be noticed, may need; else UINT64_MAX. */
uint64_t lp_incidents_need(const struct lp_incidents *incidents, uint64_t now);

/* Where its saved stretch is to begin. */
uint64_t lp_incident_from(const struct lp_incident *incident);

void lp_incidents_free(struct lp_incidents *incidents);

#endif
