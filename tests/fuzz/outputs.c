/* outputs.c: all that the commands make of a recording. */
#include "src/base/json.h"
#include "src/budget/draft.h"
#include "src/budget/judge.h"
#include "src/compare/flame.h"
#include "src/compare/present.h"
#include "src/export/formats.h"
#include "src/gate/soundness.h"
#include "src/report/query.h"
#include "src/view/recorded.h"
#include "src/view/statemap_file.h"
#include "tests/fuzz/fuzz.h"

static const struct lp_analysis_options analysis = {(char *[]){"lib*", NULL}};
static const struct lp_screen screen = {60, true};

struct text {
    FILE *out;
    char *bytes;
    size_t size;
};

static FILE *text_open(struct text *text) {
    return text->out = lp_must(open_memstream(&text->bytes, &text->size));
}

static void require_json(struct text *text) {
    fclose(text->out);
    cJSON *json = cJSON_ParseWithOpts(text->bytes, NULL, true);
    REQUIRE(json);
    cJSON_Delete(json);
    free(text->bytes);
}

static void require_statemap(struct text *text) {
    struct lp_statemap_file file;
    fclose(text->out);
    char *problem = lp_statemap_parse(&file, text->bytes, text->size, NULL);
    if (problem) fprintf(stderr, "%s\n", problem);
    REQUIRE(!problem);
    lp_statemap_file_free(&file);
    free(text->bytes);
}

static uint64_t sum_of(const uint64_t state_ns[LP_STATE_COUNT]) {
    uint64_t sum = 0;
    for (int state = 0; state < LP_STATE_COUNT; state++) sum += state_ns[state];
    return sum;
}

static void try_queries(struct lp_report *report) {
    for (enum lp_question question = LP_ASK_TOP; question <= LP_ASK_LINES; question++) {
        struct lp_query query = {question, 20, question >= LP_ASK_CALLERS ? "*" : NULL};
        query.by = (report->model.events + question) % (LP_BY_FILE + 1);
        query.cost = (report->model.events / 3 + question) % (LP_KEEPING + 1);
        report->detail = report->model.events % LP_DETAILS;
        free(lp_report_write_answer(report, query, screen, nowhere));
    }
}

bool try_report(struct lp_recording *recording, struct lp_window window) {
    struct lp_report report;
    struct text json;
    lp_report_init(&report, window, analysis);
    char *problem = lp_replay(recording, &report.model);
    if (!problem) {
        lp_report_conclude(&report);
        LP_EACH (thread, report.totals.threads)
            REQUIRE(sum_of(thread->state_ns) == thread->end - thread->begin);
        LP_EACH (group, report.totals.groups)
            REQUIRE(sum_of(group->state_ns) == group->lifetime_ns);
        lp_report_write_json(&report, text_open(&json));
        require_json(&json);
        lp_report_write_summary(&report, screen, 0, nowhere);
        try_queries(&report);
    }
    bool is_read = !problem;
    free(problem);
    lp_report_free(&report);
    return is_read;
}

void try_exports(struct lp_recording *recording, struct lp_window window, unsigned variant) {
    for (const struct lp_export_format *format = lp_export_formats; format->name; format++) {
        struct lp_export job = {format, recording, window, variant % LP_WEIGHT_COUNT, variant & 1};
        bool is_trace = !strcmp(format->name, "trace"), is_map = !strcmp(format->name, "statemap");
        struct text text;
        REQUIRE(!lp_export_read(&job));
        REQUIRE(!lp_export_write(&job, is_trace || is_map ? text_open(&text) : nowhere));
        if (is_trace)
            require_json(&text);
        else if (is_map)
            require_statemap(&text);
        lp_export_free(&job);
    }
}

void try_sheet(struct lp_recording *recording, struct lp_window window, bool is_small) {
    struct lp_limits limits = is_small ? (struct lp_limits){30, 2, 2} : LP_VIEW_LIMITS;
    struct lp_sheet sheet;
    lp_sheet_init(&sheet, "fuzz.luaprof", 0);
    REQUIRE(!lp_sheet_of_recording(&sheet, recording, window, analysis, limits));
    lp_sheet_write(&sheet, nowhere);
}

static void write_outcome(struct lp_outcome *outcome) {
    lp_outcome_print(outcome, screen, nowhere);
    lp_outcome_write_junit(outcome, nowhere);
    lp_outcome_write_markdown(outcome, nowhere);
    lp_outcome_free(outcome);
}

void try_budget(struct lp_recording *recording, const struct lp_budget *budget) {
    struct lp_outcome outcome = {"check"};
    struct lp_budget draft = {0};
    struct lp_meter meter;
    lp_meter_init(&meter, analysis, budget ? lp_stall_limit(budget) : 1000);
    char *problem = lp_replay(recording, &meter.report.model);
    if (!problem) {
        lp_report_conclude(&meter.report);
        free(lp_unsound(&meter.report.model.run));
        free(lp_uncounted(&meter.report.model.run));
        draft = lp_draft_budget(&meter, LP_DEFAULT_STALL);
        free(lp_budget_text(&draft));
        lp_judge(budget ? budget : &draft, &meter, NULL, &outcome);
        write_outcome(&outcome);
    }
    free(problem);
    lp_budget_free(&draft);
    lp_meter_free(&meter);
}

static bool add_trial(struct lp_comparison *comparison, int side, struct lp_recording *recording,
                      struct lp_window window) {
    struct lp_report report;
    struct lp_elapsed elapsed;
    lp_report_init(&report, window, analysis);
    lp_elapsed_init(&elapsed, &report.model);
    char *problem = lp_replay(recording, &report.model);
    bool is_read = !problem;
    if (is_read)
        lp_side_add(&comparison->sides[side], &report, &elapsed, comparison->by_instructions);
    else
        free(elapsed.edges.items);
    free(problem);
    lp_report_free(&report);
    return is_read;
}

/* The recording is compared with its own start, if that can be read alone. */
void try_comparison(struct lp_recording *recording, struct lp_window window, bool by_instructions) {
    struct lp_result result;
    struct lp_comparison *comparison = by_instructions ? &result.counted : &result.timed;
    struct lp_outcome outcome = {"compare"};
    struct text json;
    lp_result_init(&result, by_instructions, lp_usual_rules(0, 0), NULL);
    struct lp_window start = {window.begin, window.begin + recording->length / 2 + 1};
    REQUIRE(add_trial(comparison, LP_BASE, recording, start) ||
            add_trial(comparison, LP_BASE, recording, window));
    REQUIRE(add_trial(comparison, LP_NEW, recording, window));
    lp_comparison_judge(comparison);
    lp_result_present(&result, &outcome);
    if (comparison->ruling == LP_UNDECIDED) lp_outcome_refuse(&outcome, lp_copy("Too few runs."));
    lp_flame_write(comparison, (char *[]){"base", "new"}, nowhere);
    lp_result_write_json(&result, &outcome, text_open(&json));
    require_json(&json);
    write_outcome(&outcome);
    lp_result_free(&result);
}
