/* exposition.h: writes metrics in Prometheus's text format. Each name gets the prefix "luaprof_".
 */
#ifndef LP_SERVE_EXPOSITION_H
#define LP_SERVE_EXPOSITION_H

#include <stdint.h>
#include <stdio.h>

#define LP_COUNTER "counter"
#define LP_GAUGE "gauge"
#define LP_HISTOGRAM "histogram"

#define LP_HISTOGRAM_BOUNDS 15

/* Of lengths of time. Start it zeroed. */
struct lp_histogram {
    uint64_t counts[LP_HISTOGRAM_BOUNDS + 1]; /* each holds only those above the bound before */
    uint64_t total_ns;
};

/* Counts so many of one length. The caller adds to the total. */
void lp_histogram_count(struct lp_histogram *histogram, uint64_t ns, uint64_t count);

static inline double lp_seconds(uint64_t ns) {
    return (double)ns / 1e9;
}

struct lp_metric {
    FILE *out;
    const char *name;
};

struct lp_metric lp_metric_begin(FILE *out, const char *name, const char *type, const char *help);

/* A series of the metric, with one label or, if `label` is NULL, none. `text` is valid UTF-8. */
void lp_metric_put(struct lp_metric metric, const char *label, const char *text, double value);
void lp_metric_put_histogram(struct lp_metric metric, const char *label, const char *text,
                             const struct lp_histogram *histogram);

/* A whole metric of one series. */
void lp_metric_write(FILE *out, const char *name, const char *type, const char *help, double value);

#endif
