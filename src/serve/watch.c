#include "src/serve/watch.h"

#include "src/wire/stamp.h"

#define TIDY_INTERVAL (60 * LP_SECOND) /* for a scraper to see the last of a process */

struct lp_watch *lp_watch_new(struct lp_analysis_options options) {
    struct lp_watch *watch = lp_alloc(sizeof *watch);
    lp_model_init(&watch->model, LP_WHOLE);
    watch->lens = (struct lp_lens){&watch->model.names, options.libraries};
    watch->next_tidying = TIDY_INTERVAL;
    lp_metrics_init(&watch->metrics, &watch->model, &watch->lens, lp_stall_threshold(options));
    lp_profiles_init(&watch->profiles, &watch->model, &watch->lens, &watch->metrics.stalls.sites);
    return watch;
}

void lp_watch_look(struct lp_watch *watch, uint64_t present) {
    watch->profiles.present = present;
    lp_metrics_look(&watch->metrics, present);
    if (present < watch->next_tidying) return;
    watch->next_tidying = present + TIDY_INTERVAL;
    lp_metrics_tidy(&watch->metrics);
    lp_profiles_tidy(&watch->profiles);
    lp_model_forget_runtimes(&watch->model);
}

void lp_watch_free(struct lp_watch *watch) {
    lp_profiles_free(&watch->profiles);
    lp_metrics_free(&watch->metrics);
    free(watch->lens.verdicts.items);
    lp_model_free(&watch->model);
    free(watch);
}
