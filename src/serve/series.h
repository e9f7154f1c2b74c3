/* series.h: figures by the value of one label, of which there are never more than a few. */
#ifndef LP_SERVE_SERIES_H
#define LP_SERVE_SERIES_H

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/serve/exposition.h"

#define LP_MOST_LABELS 100

struct lp_labelled {
    char *text;
    uint64_t used_at;
    uint64_t count, ns;
    uint64_t alive;
    struct lp_histogram lengths;
};

/* Start it zeroed. */
struct lp_label_set {
    LP_ARRAY(struct lp_labelled) all;
    struct lp_map known; /* a key to its place in `all` plus 1 */
};

/* Gives the text for a key, for the caller to free. Several keys may have one text. */
typedef char *lp_labeller(const void *context, uint32_t key);

/* The figures of a key, until the next call. Once the set is full, a new text takes the place of
 * one that has not been used for an hour, or else counts as "(other)". */
struct lp_labelled *lp_labelled_at(struct lp_label_set *set, uint32_t key, uint64_t now,
                                   lp_labeller *labeller, const void *context);

void lp_label_set_free(struct lp_label_set *set);

#endif
