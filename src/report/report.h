/* report.h: all the analyses of one replay, and the two ways to print them. */
#ifndef LP_REPORT_REPORT_H
#define LP_REPORT_REPORT_H

#include "src/report/annotations.h"
#include "src/report/failures.h"
#include "src/report/functions.h"
#include "src/report/jit.h"
#include "src/report/leaks.h"
#include "src/report/modules.h"
#include "src/report/owners.h"
#include "src/report/profile.h"
#include "src/report/requests.h"
#include "src/report/stalls.h"
#include "src/report/table.h"
#include "src/report/tasks.h"
#include "src/report/totals.h"
#include "src/report/trends.h"
#include "src/report/zones.h"

struct lp_analysis_options {
    char *const *libraries; /* globs, ending in NULL; may be NULL */
    uint64_t stall;         /* nanoseconds; 0 for the default */
    enum lp_detail detail;  /* the frames that were asked for */
};

static inline uint64_t lp_stall_threshold(struct lp_analysis_options options) {
    return options.stall ? options.stall : LP_DEFAULT_STALL;
}

struct lp_report {
    struct lp_model model;
    struct lp_lens lens;
    enum lp_detail detail;
    struct lp_totals totals;
    struct lp_tasks tasks;
    struct lp_functions functions;
    struct lp_cpu_profile cpu;
    struct lp_findings findings;
    struct lp_stalls stalls;
    struct lp_leaks leaks;
    struct lp_requests requests;
    struct lp_memory_use memory;
    struct lp_trends trends;
    struct lp_zones zones;
    struct lp_annotations annotations;
    struct lp_modules modules;
    struct lp_failures failures;
    struct lp_owners owners;
    struct lp_jit jit;
};

/* Makes the report ready for lp_replay into its model. It must not move afterwards. */
void lp_report_init(struct lp_report *report, struct lp_window window,
                    struct lp_analysis_options options);

/* After the replay: ranks the findings, and adds the warnings that follow from the figures. */
void lp_report_conclude(struct lp_report *report);

/* Those that the program marked; failing that, those of a loop that paces itself. */
const struct lp_latency *lp_report_game_frames(const struct lp_report *report);

void lp_report_free(struct lp_report *report);

void lp_report_write_json(const struct lp_report *report, FILE *out);

/* Leaves room on the screen for so many lines after it. */
void lp_report_write_summary(struct lp_report *report, struct lp_screen screen, size_t footer_lines,
                             FILE *out);

#endif
