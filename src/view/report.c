/* report.c: what the page shows of a report. */
#include "src/report/memory_wording.h"
#include "src/report/wording.h"
#include "src/view/recorded.h"
#include "src/view/requests.h"
#include "src/view/sources.h"
#include "src/view/whole_run.h"

#define MAX_FINDINGS 100

static void take_text(cJSON *parent, const char *key, char *text) {
    lp_json_text(parent, key, text);
    free(text);
}

static void add_figure(cJSON *figures, const char *label, char *text) {
    if (!text) return;
    cJSON *pair = lp_json_add(figures, NULL, cJSON_CreateArray());
    lp_json_text(pair, NULL, label);
    take_text(pair, NULL, text);
}

static void add_run(cJSON *facts, const struct lp_window *window, struct lp_report *report) {
    const struct lp_run *run = &report->model.run;
    take_text(facts, "title", lp_run_command_line(run));
    lp_json_text(facts, "host", run->host ? run->host : "");
    lp_json_integer(facts, "begin", window->begin);
    lp_json_integer(facts, "end", window->end);
    cJSON *about = lp_json_add(facts, "run", cJSON_CreateObject());
    lp_json_text(about, "lua",
                 run->runtimes.count ? run->runtimes.items[0].version : "no Lua seen");
    lp_json_integer(about, "resumes", report->totals.resumes);
    lp_json_integer(about, "lost", run->lost);
    lp_json_add(about, "isCutOff", cJSON_CreateBool(!run->complete));
    lp_json_add(about, "hasBlindSpot", cJSON_CreateBool(lp_run_misses_lua(run)));
    take_text(about, "verdict", lp_verdict_text(report));
    cJSON *figures = lp_json_add(about, "figures", cJSON_CreateArray());
    add_figure(figures, "Turns", lp_turns_text(report));
    add_figure(figures, "Start-up", lp_start_up_text(report));
    add_figure(figures, report->owners.handlers.count ? "Handlers" : "Lua states",
               lp_owners_text(&report->owners, 0));
    add_figure(figures, "Modules", lp_modules_text(&report->modules));
    add_figure(figures, "JIT", lp_jit_share_text(&report->jit, report->functions.cpu_ns));
    add_figure(figures, "No JIT", lp_jit_abort_text(&report->jit, report->functions.cpu_ns));
    add_figure(figures, "Memory", lp_memory_text(report));
    const char *doubt = lp_memory_doubt(run, LP_ALLOCATING);
    lp_json_text(about, "allocationDoubt", doubt ? doubt : "");
    cJSON *warnings = lp_json_add(about, "warnings", cJSON_CreateArray());
    LP_EACH (warning, run->warnings) lp_json_text(warnings, NULL, *warning);
}

/* The thread that a stall's worst case held, as rows name it. Empty for other findings. */
static char *held_thread(const struct lp_stalls *stalls, const struct lp_finding *finding) {
    if (!lp_is_stall(finding)) return lp_copy("");
    LP_EACH (stall, stalls->cases)
        if (stall->begin == finding->begin && stall->end == finding->end)
            return lp_format("%d/%d", stall->pid, stall->tid);
    return lp_copy("");
}

static void add_parts(cJSON *item, struct lp_lens *lens, const struct lp_parts *parts) {
    cJSON *list = lp_json_add(item, "parts", cJSON_CreateArray());
    LP_EACH (part, *parts) {
        cJSON *own = lp_json_add(list, NULL, cJSON_CreateObject());
        take_text(own, "text", lp_part_text(lens, part));
        lp_json_text(own, "kind", lp_part_kind_name(part->kind));
        lp_json_integer(own, "time", part->total_ns);
        lp_json_integer(own, "lead", lp_lead_frame(lens, part->stack));
    }
}

static void add_finding(cJSON *item, struct lp_report *report, const struct lp_finding *finding) {
    lp_json_text(item, "kind", lp_finding_kind_name(finding->kind));
    take_text(item, "figures", lp_finding_figures(finding));
    take_text(item, "cause", lp_finding_cause(&report->lens, finding));
    lp_json_integer(item, "count", finding->tally.count);
    lp_json_integer(item, "worst", finding->tally.max_ns);
    lp_json_integer(item, "usual", finding->usual_ns);
    lp_json_integer(item, "bytes", finding->bytes);
    lp_json_add(item, "perSecond", cJSON_CreateNumber(finding->per_second));
    lp_json_integer(item, "begin", finding->begin);
    lp_json_integer(item, "end", finding->end);
    lp_json_integer(item, "stack", finding->stack);
    lp_json_integer(item, "lead", lp_lead_frame(&report->lens, finding->stack));
    lp_json_add(item, "estimated", cJSON_CreateBool(finding->estimated));
    lp_json_add(item, "isStall", cJSON_CreateBool(lp_is_stall(finding)));
    take_text(item, "thread", held_thread(&report->stalls, finding));
    take_text(item, "task",
              finding->task ? lp_function_label(&report->model.names, finding->task) : lp_copy(""));
    add_parts(item, &report->lens, &finding->parts);
}

static void add_findings(cJSON *facts, struct lp_report *report) {
    cJSON *list = lp_json_add(facts, "findings", cJSON_CreateArray());
    for (size_t i = 0; i < report->findings.list.count && i < MAX_FINDINGS; i++)
        add_finding(lp_json_add(list, NULL, cJSON_CreateObject()), report,
                    &report->findings.list.items[i]);
}

static void add_names(struct lp_sheet *sheet, struct lp_report *report) {
    const struct lp_names *names = &report->model.names;
    cJSON *functions = lp_json_add(sheet->facts, "functions", cJSON_CreateArray());
    for (uint32_t id = 0; id < names->functions.count; id++) {
        const struct lp_function *function = lp_function_of(names, id);
        cJSON *item = lp_json_add(functions, NULL, cJSON_CreateArray());
        take_text(item, NULL,
                  function->origin >= LP_FROM_NATIVE ? lp_function_label(names, id)
                                                     : lp_copy(lp_function_name(names, id)));
        take_text(item, NULL,
                  function->origin < LP_FROM_C ? lp_place_label(names, id, 0) : lp_copy(""));
        lp_json_integer(item, NULL, (uint64_t)function->defined);
        lp_json_integer(item, NULL, lp_is_users(&report->lens, id));
        lp_json_integer(item, NULL, lp_is_lua(function) ? lp_source_of(function) : 0);
    }
    for (uint32_t id = 1; id < names->stacks.count; id++) {
        const struct lp_frame *frame = lp_frame_of(names, id);
        LP_PUT_NUMBERS(&sheet->parts[LP_PART_STACKS], frame->caller, frame->function,
                       (uint64_t)frame->line);
    }
}

void lp_sheet_add_report(struct lp_sheet *sheet, struct lp_report *report) {
    for (int state = 0; state < LP_STATE_COUNT; state++)
        lp_sheet_add_state(sheet, lp_states[state].name, "");
    add_run(sheet->facts, &report->model.window, sheet->whole_run ? sheet->whole_run : report);
    if (sheet->whole_run) lp_view_adopt_findings(report, sheet->whole_run);
    add_findings(sheet->facts, report);
    lp_view_add_sources(sheet->facts, report);
    lp_view_add_requests(sheet->facts, report);
    add_names(sheet, report);
}
