#include "src/export/pprof.h"

#include <string.h>

#include "src/export/pprof_writer.h"
#include "src/report/lens.h"

static void add_sample(struct lp_pprof *writer, const struct lp_weights *weights,
                       const struct lp_weighted_stack *item) {
    const int64_t values[] = {(int64_t)item->count, (int64_t)item->amount};
    size_t first = !lp_weight_infos[weights->weight].counted;
    char *body =
        lp_function_label(weights->names, lp_frame_of(weights->names, item->body)->function);
    struct lp_pprof_label labels[4] = {{NULL}}, *label = labels;
    if (weights->weight != LP_WEIGHT_LIVE)
        *label++ = (struct lp_pprof_label){"coroutine", item->in_coroutine ? body : "(none)"};
    if (weights->weight <= LP_WEIGHT_SUSPENDED)
        *label++ = (struct lp_pprof_label){"state", lp_states[item->state].name};
    *label = lp_pprof_doubt(item->doubts);
    lp_pprof_add_sample(writer, item->stack, values + first, LP_COUNT(values) - first, labels);
    free(body);
}

static void add_types(struct lp_pprof *writer, enum lp_weight weight, const struct lp_run *run) {
    const struct lp_weight_info *info = &lp_weight_infos[weight];
    const char *type = info->space ? info->space : info->name;
    const char *unit = info->space ? "bytes" : "nanoseconds";
    uint64_t period = weight == LP_WEIGHT_CPU && run->rate ? 1000000000 / run->rate : 1;
    if (info->counted) lp_pprof_add_type(writer, (struct lp_pprof_type){info->counted, "count"});
    lp_pprof_add_type(writer, (struct lp_pprof_type){type, unit});
    lp_pprof_set_period(writer, (struct lp_pprof_type){info->space ? "space" : type, unit},
                        info->space ? run->memory_rate : period, type);
}

static void take_comment(struct lp_pprof *writer, char *text) {
    lp_pprof_add_comment(writer, text);
    free(text);
}

static void mention_run(struct lp_pprof *writer, const struct lp_run *run) {
    char *command = lp_run_command_line(run);
    take_comment(writer, lp_format("%s: %s", run->host ? run->host : "", command));
    LP_EACH (warning, run->warnings) lp_pprof_add_comment(writer, *warning);
    free(command);
}

/* pprof shows comments above each report, but labels only on request. */
static void mention_estimates(struct lp_pprof *writer, const struct lp_weights *weights) {
    struct lp_amount sum = {0};
    LP_EACH (item, weights->stacks)
        lp_amount_add(&sum, (struct lp_amount){item->amount, item->doubts ? item->amount : 0});
    if (sum.estimated <= sum.all / 100) return;
    take_comment(writer,
                 lp_format("%.0f%% is at an estimated line or function: -tagfocus=estimated=.",
                           100.0 * (double)sum.estimated / (double)sum.all));
}

void lp_write_pprof(const struct lp_weights *weights, FILE *out) {
    const struct lp_model *model = weights->observer.model;
    const struct lp_run *run = &model->run;
    struct lp_pprof *writer = lp_pprof_begin(
        weights->names, run->command.count ? basename(run->command.items[0]) : "",
        run->wall_start + model->window.begin, model->window.end - model->window.begin, out);
    add_types(writer, weights->weight, run);
    mention_run(writer, run);
    mention_estimates(writer, weights);
    LP_EACH (item, weights->stacks) add_sample(writer, weights, item);
    lp_pprof_end(writer);
}
