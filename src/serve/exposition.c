#include "src/serve/exposition.h"

#include <string.h>

static const uint64_t bounds_us[LP_HISTOGRAM_BOUNDS] = {
    250,    500,    1000,   2500,    5000,    10000,   25000,   50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000};

void lp_histogram_count(struct lp_histogram *histogram, uint64_t ns, uint64_t count) {
    size_t at = 0;
    while (at < LP_HISTOGRAM_BOUNDS && ns > 1000 * bounds_us[at]) at++;
    histogram->counts[at] += count;
}

struct lp_metric lp_metric_begin(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP luaprof_%s %s\n# TYPE luaprof_%s %s\n", name, help, name, type);
    return (struct lp_metric){out, name};
}

/* `bound` may be NULL. */
static void put(struct lp_metric metric, const char *suffix, const char *label, const char *text,
                const char *bound, double value) {
    FILE *out = metric.out;
    fprintf(out, "luaprof_%s%s%s", metric.name, suffix, label || bound ? "{" : "");
    if (label) {
        fprintf(out, "%s=\"", label);
        for (; *text; text++) {
            if (strchr("\\\"\n", *text)) fputc('\\', out);
            fputc(*text == '\n' ? 'n' : *text, out);
        }
        fputs(bound ? "\"," : "\"", out);
    }
    if (bound) fprintf(out, "le=\"%s\"", bound);
    fprintf(out, "%s %.15g\n", label || bound ? "}" : "", value);
}

void lp_metric_put(struct lp_metric metric, const char *label, const char *text, double value) {
    put(metric, "", label, text, NULL, value);
}

void lp_metric_put_histogram(struct lp_metric metric, const char *label, const char *text,
                             const struct lp_histogram *histogram) {
    uint64_t count = 0;
    for (size_t at = 0; at <= LP_HISTOGRAM_BOUNDS; at++) {
        char bound[32] = "+Inf";
        if (at < LP_HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", lp_seconds(1000 * bounds_us[at]));
        count += histogram->counts[at];
        put(metric, "_bucket", label, text, bound, (double)count);
    }
    put(metric, "_sum", label, text, NULL, lp_seconds(histogram->total_ns));
    put(metric, "_count", label, text, NULL, (double)count);
}

void lp_metric_write(FILE *out, const char *name, const char *type, const char *help,
                     double value) {
    lp_metric_put(lp_metric_begin(out, name, type, help), NULL, NULL, value);
}
