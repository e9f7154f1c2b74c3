#include "src/report/next.h"

#include <string.h>

#include "src/base/text.h"
#include "src/report/spots.h"

#define FEW_SAMPLES 10

/* The line to change is then more likely the caller's. */
static bool is_helper(struct lp_lens *lens, uint32_t stack) {
    const struct lp_names *names = lens->names;
    uint32_t file = lp_function_of(names, lp_frame_of(names, stack)->function)->file;
    for (; stack; stack = lp_frame_of(names, stack)->caller) {
        uint32_t function = lp_frame_of(names, stack)->function;
        if (lp_is_users(lens, function) && lp_function_of(names, function)->file != file)
            return true;
    }
    return false;
}

/* NULL unless the line is in a file whose name can be typed, and holds no wildcard. */
static char *ask_about(struct lp_lens *lens, uint32_t stack) {
    const struct lp_names *names = lens->names;
    const char *question = is_helper(lens, stack) ? "callers" : "lines";
    const struct lp_frame *frame = lp_frame_of(names, stack);
    const struct lp_function *function = lp_function_of(names, frame->function);
    if (function->origin != LP_FROM_FILE || frame->line <= 0) return NULL;
    char *place = lp_format("%s:%d", basename(lp_text_of(names, function->file)), frame->line);
    char *command = lp_is_shell_word(place) ? lp_format("report --%s %s", question, place) : NULL;
    free(place);
    return command;
}

static char *hottest_lines(struct lp_report *report) {
    struct lp_angle angle = {&report->cpu.profile, &report->lens, LP_LUA_FRAMES, LP_BY_LINE, true};
    struct lp_spots lines = lp_rank_spots(angle);
    char *command = lines.count ? ask_about(&report->lens, lines.items->stack) : NULL;
    free(lines.items);
    return command ? command : lp_copy("report --tree");
}

/* A finding about memory goes on in bytes. The others are about moments, and so need the page. */
static char *after_finding(const struct lp_report *report, const struct lp_finding *finding) {
    if (!lp_is_about_memory(finding) || !report->model.run.memory_rate) return lp_copy("view");
    return lp_format("report --weight %s", finding->kind == LP_FOUND_GROWTH ? "live" : "alloc");
}

/* Whether the script computed, and did not mostly wait. */
static bool is_busy(const struct lp_report *report) {
    uint64_t asleep_ns = 0;
    LP_EACH (wait, report->totals.waits)
        if (wait->stack &&
            !lp_site_is_idle(&report->stalls.sites, lp_site_key(wait->stack, wait->call)))
            asleep_ns += wait->tally.total_ns;
    return report->functions.samples >= FEW_SAMPLES && report->functions.cpu_ns > asleep_ns;
}

char *lp_next_command(struct lp_report *report) {
    const struct lp_run *run = &report->model.run;
    if (report->findings.list.count) return after_finding(report, report->findings.list.items);
    if (run->counts_instructions) return lp_copy("report --tree");
    return run->runtimes.count && is_busy(report) ? hottest_lines(report) : lp_copy("view");
}
