#include "src/export/formats.h"

#include "src/base/text.h"
#include "src/export/folded.h"
#include "src/export/pprof.h"
#include "src/export/statemap.h"
#include "src/export/svg.h"
#include "src/export/trace.h"

/* Some hundred megabytes, and a browser holds no text of more than 512. */
#define MANY_SLICES 1000000

static void observe_for_statemap(struct lp_export *job) {
    if (!job->exact) lp_plan_init(&job->plan, &job->model, LP_DEFAULT_LIMITS);
}

static char *write_statemap(struct lp_export *job, FILE *out) {
    const struct lp_plan *plan = job->exact ? NULL : &job->plan;
    char *shortfall = plan ? lp_plan_shortfall(plan) : NULL;
    if (shortfall)
        job->note =
            lp_format("the statemap has %s; --exact with --begin and --duration gives full detail",
                      shortfall);
    free(shortfall);
    return lp_write_statemap(job->recording, job->window, &job->model, plan, out);
}

static void observe_for_svg(struct lp_export *job) {
    lp_plan_init(&job->plan, &job->model, LP_SVG_LIMITS);
    lp_totals_init(&job->totals, &job->model);
    lp_zones_init(&job->zones, &job->model);
}

static char *write_svg(struct lp_export *job, FILE *out) {
    struct lp_picture picture;
    char *problem = lp_picture_take(&picture, job->recording, job->window, &job->plan, &job->zones);
    if (!problem) lp_write_svg(&picture, &job->totals, out);
    free(picture.rows.items);
    return problem;
}

static void observe_for_trace(struct lp_export *job) {
    job->lens.names = &job->model.names;
    lp_stalls_init(&job->stalls, &job->model, &job->lens, &job->findings, 0);
}

static char *write_trace(struct lp_export *job, FILE *out) {
    uint64_t slices;
    char *problem = lp_write_trace(job->recording, job->window, &job->stalls, &slices, out);
    if (slices > MANY_SLICES)
        job->note = lp_format("the trace has %s slices, which may be too many for a browser; "
                              "--begin and --duration choose a part",
                              lp_show_count(slices).text);
    return problem;
}

static void observe_weights(struct lp_export *job) {
    lp_weights_init(&job->weights, &job->model, job->weight);
}

static void note_weights(struct lp_export *job) {
    if (!job->weights.stacks.count)
        job->note = lp_format("the profile is empty: there is no %s time in what was exported",
                              lp_weight_infos[job->weight].name);
}

static char *write_pprof(struct lp_export *job, FILE *out) {
    note_weights(job);
    lp_write_pprof(&job->weights, out);
    return NULL;
}

static char *write_folded(struct lp_export *job, FILE *out) {
    note_weights(job);
    lp_write_folded(&job->weights, out);
    return NULL;
}

const struct lp_export_format lp_export_formats[] = {
    {"statemap", LP_TAKES_EXACT, observe_for_statemap, write_statemap},
    {"svg", 0, observe_for_svg, write_svg},
    {"trace", 0, observe_for_trace, write_trace},
    {"pprof", LP_TAKES_WEIGHT | LP_IS_BINARY, observe_weights, write_pprof},
    {"folded", LP_TAKES_WEIGHT, observe_weights, write_folded},
    {NULL},
};

char *lp_export_read(struct lp_export *job) {
    lp_model_init(&job->model, job->window);
    if (job->format->observe) job->format->observe(job);
    return lp_replay(job->recording, &job->model);
}

char *lp_export_write(struct lp_export *job, FILE *out) {
    return job->format->write(job, out);
}

void lp_export_free(struct lp_export *job) {
    free(job->note);
    lp_weights_free(&job->weights);
    lp_stalls_free(&job->stalls);
    lp_findings_free(&job->findings);
    free(job->lens.verdicts.items);
    lp_zones_free(&job->zones);
    lp_totals_free(&job->totals);
    lp_plan_free(&job->plan);
    lp_model_free(&job->model);
}
