/* profiles.h: the profiles of a live model, with the names, sample types and units of Go's. */
#ifndef LP_SERVE_PROFILES_H
#define LP_SERVE_PROFILES_H

#include <stdio.h>

#include "src/report/profile.h"
#include "src/report/sites.h"
#include "src/serve/gathering.h"

struct lp_served {
    const char *name, *purpose;
    enum lp_served_kind kind;
    const char *default_type;
};

extern const struct lp_served lp_served[]; /* ends in one without a name */

/* NULL, or a sentence on why this run cannot have the profile. */
const char *lp_served_lack(const struct lp_served *served, const struct lp_run *run);

struct lp_profiles {
    struct lp_observer observer;
    struct lp_lens *lens;
    struct lp_sites *sites; /* that tell which waits are idle */
    uint64_t present;       /* for the caller to set; the model has had all events before it */
    /* Those of memory and of waits since the start, by their kind; then those that were asked for.
     */
    LP_ARRAY(struct lp_gathering *) gatherings;
    struct lp_map ended; /* the processes in which a thread has, since the last tidying */
};

void lp_profiles_init(struct lp_profiles *profiles, struct lp_model *model, struct lp_lens *lens,
                      struct lp_sites *sites);

/* Starts to gather from the present on, until it is dropped. */
struct lp_gathering *lp_profiles_gather(struct lp_profiles *profiles, enum lp_served_kind kind,
                                        uint64_t length);
void lp_profiles_drop(struct lp_profiles *profiles, struct lp_gathering *gathering);

/* Forgets the processes that had ended by the last call. */
void lp_profiles_tidy(struct lp_profiles *profiles);

/* In pprof's format. Without a gathering, it is the profile of the present, or since the start. */
void lp_profiles_write(struct lp_profiles *profiles, const struct lp_served *served,
                       const struct lp_gathering *gathering, enum lp_detail detail, FILE *out);

void lp_profiles_free(struct lp_profiles *profiles);

#endif
