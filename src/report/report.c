#include "src/report/report.h"

#include "src/base/text.h"
#include "src/report/slow.h"

/* A thread that is preempted between reading the clock and publishing makes one late event. */
#define FEW_LATE_EVENTS 100
#define FEW_TORN_SAMPLES 20

void lp_report_init(struct lp_report *report, struct lp_window window,
                    struct lp_analysis_options options) {
    lp_model_init(&report->model, window);
    report->lens = (struct lp_lens){.names = &report->model.names, .globs = options.libraries};
    report->detail = options.detail;
    lp_totals_init(&report->totals, &report->model);
    lp_tasks_init(&report->tasks, &report->model, &report->lens, &report->stalls.sites);
    lp_functions_init(&report->functions, &report->model);
    lp_jit_init(&report->jit, &report->model);
    lp_cpu_profile_init(&report->cpu, &report->model);
    lp_zones_init(&report->zones, &report->model);
    lp_annotations_init(&report->annotations, &report->model);
    lp_modules_init(&report->modules, &report->model);
    lp_failures_init(&report->failures, &report->model);
    lp_owners_init(&report->owners, &report->model, &report->lens);
    report->findings = (struct lp_findings){0};
    lp_memory_use_init(&report->memory, &report->model);
    lp_trends_init(&report->trends, &report->model, &report->stalls, &report->memory);
    lp_stalls_init(&report->stalls, &report->model, &report->lens, &report->findings,
                   options.stall);
    lp_leaks_init(&report->leaks, &report->model, &report->lens, &report->findings);
    lp_requests_init(&report->requests, &report->model, &report->lens, lp_stall_threshold(options));
}

void lp_report_conclude(struct lp_report *report) {
    struct lp_run *run = &report->model.run;
    const struct lp_functions *functions = &report->functions;
    if (lp_stalls_have_loop(&report->stalls)) lp_leaks_doubt(&report->findings, &report->lens);
    lp_find_slow(&report->requests, &report->findings);
    lp_tasks_add_requests(&report->tasks, &report->requests.handlers);
    lp_failures_find(&report->failures, &report->findings);
    lp_findings_sort(&report->findings);
    if (functions->torn >= FEW_TORN_SAMPLES && functions->torn > functions->samples / 4)
        lp_run_warn(run,
                    "%s of %s samples changed while they were read, and their time went to the "
                    "next. Times by function are rough; record for longer.",
                    lp_show_count(functions->torn).text,
                    lp_show_count(functions->torn + functions->samples).text);
    if (report->totals.lifetime_ns == UINT64_MAX)
        lp_run_warn(run, "The coroutines lived for more than 584 years in all, so sums of their "
                         "suspended time may be wrong. --begin and --duration choose a part.");
    lp_zones_warn(&report->zones, &report->model);
    if (report->annotations.log_dropped)
        lp_run_warn(run,
                    "The log's first %s lines are left out of the report. --begin and --duration "
                    "show any part.",
                    lp_show_count(report->annotations.log_dropped).text);
    if (report->trends.may_grow)
        lp_run_warn(run,
                    "The heap rose by %s, but too few collections ran to tell growth from garbage. "
                    "Record for longer, or see what holds it with `luaprof heap`.",
                    lp_show_bytes(report->trends.uncollected).text);
    if (run->lost)
        lp_run_warn(run,
                    "%s %s lost, so counts are too low and the gaps are shown as "
                    "\"unknown\". Leave luaprof a free CPU, or record fewer threads at once. "
                    "A signal handler also loses its events if it interrupts the writing of one.",
                    lp_show_count(run->lost).text, run->lost == 1 ? "event was" : "events were");
    if (run->folded)
        lp_run_warn(run,
                    "%s resumes came too fast to be recorded one by one. Counts of resumes and CPU "
                    "times are exact, but the timeline and requests show those within 2 ms as one. "
                    "For full detail, leave luaprof a free CPU.",
                    lp_show_count(run->folded).text);
    if (run->late > FEW_LATE_EVENTS)
        lp_run_warn(run,
                    "%s events arrived late and are shown later than they happened. Leave luaprof "
                    "a free CPU.",
                    lp_show_count(run->late).text);
}

const struct lp_latency *lp_report_game_frames(const struct lp_report *report) {
    const struct lp_loop *paced = lp_paced_loop(&report->stalls);
    return paced && !report->annotations.frames.count ? &paced->figures.frames
                                                      : &report->annotations.frames;
}

void lp_report_free(struct lp_report *report) {
    lp_owners_free(&report->owners);
    lp_failures_release(&report->failures);
    lp_modules_free(&report->modules);
    lp_annotations_free(&report->annotations);
    lp_jit_free(&report->jit);
    lp_zones_free(&report->zones);
    lp_trends_free(&report->trends);
    lp_memory_use_free(&report->memory);
    lp_requests_free(&report->requests);
    lp_leaks_free(&report->leaks);
    lp_stalls_free(&report->stalls);
    lp_findings_free(&report->findings);
    lp_cpu_profile_free(&report->cpu);
    lp_functions_free(&report->functions);
    lp_tasks_free(&report->tasks);
    lp_totals_free(&report->totals);
    free(report->lens.verdicts.items);
    lp_model_free(&report->model);
}
