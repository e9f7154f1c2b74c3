/* sites.h: the sites at which threads wait, each a call and a stack, numbered from 1.
 *
 * Site 0 stands for a sleep in no known call.
 */
#ifndef LP_REPORT_SITES_H
#define LP_REPORT_SITES_H

#include "src/model/model.h"

/* How well a call suits a loop that has nothing to do. */
enum lp_fitness {
    LP_NEVER_IDLE,     /* the program needs its result: a file, a child, its input, one peer */
    LP_IDLE_IF_STEADY, /* a device or a display, which may set the pace of frames */
    LP_IDLE_FOR_ONE,   /* one source of work, such as a listening socket */
    LP_IDLE_FOR_TIME,  /* a sleep or a condition */
    LP_IDLE_FOR_MANY   /* several descriptors at once */
};

struct lp_wait_site {
    uint64_t key; /* its lp_site_key */
    uint32_t stack;
    char *call;
    enum lp_call_kind kind;
    bool is_input;      /* see LP_WAIT_ON_INPUT; of the last wait */
    uint64_t handed_on; /* slices that read here, and then yielded as a generator does */
    bool is_idle;       /* some wait here was a loop's idle wait */
};

/* Start it zeroed, but for `names`. */
struct lp_sites {
    const struct lp_names *names;
    LP_ARRAY(struct lp_wait_site) all;
    struct lp_map numbers; /* by lp_site_key */
};

static inline uint64_t lp_site_of(const struct lp_wait *wait) {
    return lp_site_key(wait->stack, wait->call);
}

/* Adds the site if it is new. */
uint32_t lp_site_number(struct lp_sites *sites, const struct lp_wait *wait);

static inline struct lp_wait_site *lp_site_at(struct lp_sites *sites, uint32_t number) {
    return LP_AT(sites->all, number);
}

/* `key` is an lp_site_key. */
bool lp_site_is_idle(const struct lp_sites *sites, uint64_t key);

/* Whether it is a read of one file, pipe or peer. */
bool lp_is_reading(const struct lp_wait *wait);

enum lp_fitness lp_fitness_of(const struct lp_names *names, const struct lp_wait *wait);

void lp_sites_free(struct lp_sites *sites);

#endif
