#include "src/export/formats.h"

#include "src/export/conceal.h"
#include "src/export/folded.h"
#include "src/export/pprof.h"
#include "src/export/statemap.h"
#include "src/export/svg.h"
#include "src/export/trace.h"
#include "src/report/query.h"

/* Frees `shortfall`, which may be NULL. */
static void note_shortfall(struct lp_export *job, char *shortfall) {
    if (shortfall)
        job->note = lp_format("the %s was reduced, and has %s; --exact with --begin and --duration "
                              "gives full detail",
                              job->format->name, shortfall);
    free(shortfall);
}

static void observe_for_statemap(struct lp_export *job) {
    if (!job->exact) lp_plan_init(&job->plan, &job->model, LP_DEFAULT_LIMITS);
}

static char *write_statemap(struct lp_export *job, FILE *out) {
    const struct lp_plan *plan = job->exact ? NULL : &job->plan;
    if (plan) note_shortfall(job, lp_plan_shortfall(plan));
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
    if (!job->exact) lp_plan_init(&job->plan, &job->model, LP_TRACE_LIMITS);
}

static char *write_trace(struct lp_export *job, FILE *out) {
    struct lp_trace_export trace = {job->recording, job->window, &job->stalls};
    char *problem = job->exact ? NULL : lp_fit_trace(&trace, &job->plan, LP_TRACE_BYTES);
    if (problem) return problem;
    note_shortfall(job, lp_trace_shortfall(&trace.detail));
    return lp_write_trace(&trace, out);
}

static void observe_weights(struct lp_export *job) {
    lp_weights_init(&job->weights, &job->model, job->weight);
    job->weights.detail = job->detail;
}

static void note_weights(struct lp_export *job) {
    const struct lp_weight_info *info = &lp_weight_infos[job->weight];
    const char *doubt = lp_memory_doubt(&job->model.run, info->memory);
    if (doubt)
        job->note = lp_format("the profile's figures are too low. %s", doubt);
    else if (!job->weights.stacks.count)
        job->note = lp_format("the profile is empty: there is no %s %s in what was exported",
                              info->name, info->space ? "sample" : "time");
    else if (job->detail && !job->weights.has_native)
        job->note = lp_no_native_text(&job->model.run);
}

static char *write_pprof(struct lp_export *job, FILE *out) {
    note_weights(job);
    lp_write_pprof(&job->weights, out);
    return NULL;
}

static char *write_folded(struct lp_export *job, FILE *out) {
    note_weights(job);
    lp_write_folded(&job->weights, job->by, out);
    return NULL;
}

const struct lp_export_format lp_export_formats[] = {
    {"statemap", LP_TAKES_EXACT, observe_for_statemap, write_statemap},
    {"svg", 0, observe_for_svg, write_svg},
    {"trace", LP_TAKES_EXACT, observe_for_trace, write_trace},
    {"pprof", LP_TAKES_WEIGHT | LP_IS_BINARY, observe_weights, write_pprof},
    {"folded", LP_TAKES_WEIGHT | LP_TAKES_BY, observe_weights, write_folded},
    {NULL},
};

char *lp_export_read(struct lp_export *job) {
    lp_model_init(&job->model, job->window);
    if (job->format->observe) job->format->observe(job);
    return lp_replay(job->recording, &job->model);
}

char *lp_export_write(struct lp_export *job, FILE *out) {
    if (!job->shows_secrets) lp_conceal(&job->model);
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
