#include "cli/results/gate.h"

#include "cli/io/destination.h"
#include "cli/io/message.h"
#include "cli/io/spare.h"

#define OUTPUTS(options)                                                                           \
    { (options)->junit, (options)->markdown, (options)->flamegraph, (options)->write_budget }

void lp_gate_prepare(const struct lp_options *options, const char *const *inputs) {
    lp_destination_try(options->junit, inputs);
    lp_destination_try(options->markdown, inputs);
    lp_destination_try(options->junit, (const char *[]){options->markdown, NULL});
}

void lp_gate_spare_command(const struct lp_options *options, char *const *command) {
    const char *outputs[] = OUTPUTS(options);
    for (size_t i = 0; i < LP_COUNT(outputs); i++) lp_spare_command(outputs[i], command);
}

void lp_gate_spare_sources(const struct lp_options *options, const struct lp_model *model) {
    const char *outputs[] = OUTPUTS(options);
    for (size_t i = 0; i < LP_COUNT(outputs); i++) lp_spare_sources(outputs[i], model);
}

static void write_as(const char *path, const struct lp_outcome *outcome,
                     void (*format)(const struct lp_outcome *, FILE *)) {
    if (!path) return;
    struct lp_destination destination = lp_destination_open(path, LP_PUBLIC);
    format(outcome, destination.stream);
    lp_destination_close(&destination);
}

FILE *lp_gate_terminal(const struct lp_options *options) {
    return lp_is_standard_output(options->junit) || lp_is_standard_output(options->markdown)
               ? stderr
               : stdout;
}

int lp_gate_finish(const struct lp_options *options, struct lp_outcome *outcome, FILE *terminal) {
    static const int statuses[] = {
        [LP_PASSED] = 0, [LP_FAILED_GATE] = LP_EXIT_BROKEN, [LP_NO_VERDICT] = LP_EXIT_NO_VERDICT};
    int status = statuses[outcome->verdict];
    write_as(options->junit, outcome, lp_outcome_write_junit);
    write_as(options->markdown, outcome, lp_outcome_write_markdown);
    if (terminal == stdout) terminal = lp_gate_terminal(options);
    if (terminal) lp_outcome_print(outcome, lp_screen_of(terminal), terminal);
    lp_finish_output();
    lp_outcome_free(outcome);
    return status;
}
