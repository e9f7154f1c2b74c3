#include "src/report/query.h"

#include <string.h>

#include "src/report/hottest.h"
#include "src/report/listing.h"
#include "src/report/match.h"
#include "src/report/memory_profile.h"
#include "src/report/tree.h"

#define FEW_SAMPLES 100

const char *lp_question_option(enum lp_question question) {
    return (const char *[]){"", "--top", "--tree", "--callers", "--lines"}[question];
}

char *lp_no_native_text(const struct lp_run *run) {
    return lp_format("There are no native frames in this recording%s.",
                     run->scheduler == LP_SCHEDULER_PERF
                         ? ""
                         : ", which was made without perf events; see `luaprof doctor`");
}

/* The profile's functions that the glob means, as keys. */
static struct lp_map choose(struct lp_angle angle, const char *glob) {
    const struct lp_names *names = angle.profile->names;
    struct lp_map chosen = {0};
    angle.by = LP_BY_LINE;
    struct lp_spots spots = lp_rank_spots(angle);
    for (int by_other_name = 0; by_other_name <= 1 && !chosen.count; by_other_name++)
        LP_EACH (spot, spots) {
            uint32_t function = lp_frame_of(names, spot->stack)->function;
            if (!spot->total.all) continue;
            if (by_other_name ? lp_matches_other_name(glob, names, function)
                              : lp_matches_frame(glob, names, spot->stack))
                lp_map_put(&chosen, function, true);
        }
    free(spots.items);
    return chosen;
}

static bool has_lua(const struct lp_names *names, const struct lp_map *chosen) {
    for (uint32_t function = 0; function < names->functions.count; function++)
        if (lp_map_get(chosen, function) && lp_is_lua(lp_function_of(names, function))) return true;
    return false;
}

static bool matches_in(const struct lp_profile *profile, enum lp_detail detail, const char *glob) {
    struct lp_map chosen = choose((struct lp_angle){profile, NULL, detail}, glob);
    bool matches = chosen.count;
    lp_map_free(&chosen);
    return matches;
}

static char *glob_problem(struct lp_angle angle, struct lp_query query,
                          const struct lp_map *chosen) {
    bool wants_source = query.question == LP_ASK_LINES;
    if (wants_source ? has_lua(angle.profile->names, chosen) : chosen->count) return NULL;
    if (!matches_in(angle.profile, LP_INTERPRETER_FRAMES, query.glob) && !chosen->count)
        return lp_format("%s: '%s' matches no function or file with any %s; --top lists them",
                         lp_question_option(query.question), query.glob, angle.profile->unit->noun);
    if (wants_source)
        return lp_format("--lines: '%s' matches no Lua function, so there is no source; --callers "
                         "shows the lines that call it",
                         query.glob);
    bool is_native = matches_in(angle.profile, LP_NATIVE_FRAMES, query.glob);
    return lp_format("--callers: '%s' matches only frames that are hidden; add %s", query.glob,
                     is_native ? "--native" : "--interpreter");
}

static char *total_text(const struct lp_profile *profile, const struct lp_report *report,
                        bool is_sampled) {
    uint64_t samples = report->functions.samples;
    char *text = lp_format("%s%s %s", profile->unit->show(profile->total).text,
                           is_sampled ? " of" : "", profile->unit->noun);
    if (!is_sampled) return text;
    return lp_add_text(text, ", from %s sample%s%s", lp_show_count(samples).text,
                       samples == 1 ? "" : "s",
                       samples < FEW_SAMPLES ? ", so shares are rough" : "");
}

static void print_warning(const struct lp_printer *printer, const char *text) {
    lp_print_styled(printer->out, printer->screen, LP_YELLOW, "warning: ");
    lp_print_wrapped(printer->out, printer->screen, strlen("warning: "), text);
}

static void print_warnings(const struct lp_printer *printer, const struct lp_run *run,
                           bool is_sampled) {
    if (printer->angle.detail != LP_LUA_FRAMES && !printer->angle.profile->has_native) {
        char *text = lp_no_native_text(run);
        print_warning(printer, text);
        free(text);
    }
    if (is_sampled && run->counts_instructions)
        print_warning(printer,
                      "Instructions were counted by a Lua hook, which inflates all times.");
    if (is_sampled && !run->rate)
        print_warning(printer, "No samples were taken, because of --rate 0.");
    LP_EACH (warning, run->warnings) print_warning(printer, *warning);
}

static void print_answer(struct lp_printer *printer, struct lp_query query,
                         const struct lp_map *chosen) {
    switch (query.question) {
    case LP_ASK_NOTHING: break;
    case LP_ASK_TOP: lp_print_hottest(printer, query.rows); break;
    case LP_ASK_TREE: lp_print_callees(printer); break;
    case LP_ASK_CALLERS: lp_print_callers(printer, chosen); break;
    case LP_ASK_LINES: lp_print_listing(printer, chosen); break;
    }
    lp_explain_marks(printer);
}

/* Counted instructions have no lines or native frames, and C functions have none of them. */
static bool needs_samples(const struct lp_report *report, const struct lp_profile *counted,
                          struct lp_query query) {
    return !report->model.run.counts_instructions || report->detail != LP_LUA_FRAMES ||
           query.by == LP_BY_LINE || query.question == LP_ASK_LINES ||
           (query.glob && !matches_in(counted, LP_LUA_FRAMES, query.glob));
}

/* `heading` is freed. */
static char *answer(struct lp_printer *printer, struct lp_query query, char *heading) {
    struct lp_map chosen = query.glob ? choose(printer->angle, query.glob) : (struct lp_map){0};
    char *problem = query.glob ? glob_problem(printer->angle, query, &chosen) : NULL;
    if (!problem) {
        fprintf(printer->out, "%s\n\n", heading);
        print_answer(printer, query, &chosen);
    }
    lp_map_free(&chosen);
    free(heading);
    return problem;
}

/* Most bytes are allocated by a line's own table or by the library that it calls, so by default
 * these are ranked by the user's lines. */
static char *answer_of_memory(struct lp_report *report, struct lp_query query,
                              struct lp_screen screen, FILE *out) {
    const char *doubt = lp_memory_doubt(&report->model.run, query.cost);
    struct lp_profile profile =
        lp_profile_of_memory(&report->memory, &report->model.names, query.cost);
    bool is_users = !query.by && query.question == LP_ASK_TOP;
    if (!query.by) query.by = query.question == LP_ASK_TREE ? LP_BY_FUNCTION : LP_BY_LINE;
    struct lp_printer printer = {
        {&profile, &report->lens, LP_LUA_FRAMES, query.by, is_users}, screen, out};
    char *problem =
        doubt && !profile.total
            ? lp_format("--weight: there is nothing to show. %s", doubt)
            : answer(&printer, query,
                     lp_memory_profile_heading(&report->memory, query.cost, profile.total));
    if (!problem && is_users && query.cost == LP_KEEPING)
        lp_print_remark(
            &printer,
            lp_copy("While the program runs, `luaprof heap PID` tells which table holds them."));
    if (!problem && doubt) print_warning(&printer, doubt);
    if (!problem) print_warnings(&printer, &report->model.run, false);
    lp_profile_free(&profile);
    return problem;
}

char *lp_report_write_answer(struct lp_report *report, struct lp_query query,
                             struct lp_screen screen, FILE *out) {
    if (query.cost) return answer_of_memory(report, query, screen, out);
    struct lp_profile counted = lp_profile_of_instructions(&report->functions);
    bool is_sampled = needs_samples(report, &counted, query);
    if (!query.by) query.by = query.glob && is_sampled ? LP_BY_LINE : LP_BY_FUNCTION;
    struct lp_printer printer = {
        {is_sampled ? &report->cpu.profile : &counted, &report->lens, report->detail, query.by},
        screen,
        out};
    char *problem = answer(&printer, query, total_text(printer.angle.profile, report, is_sampled));
    if (!problem) print_warnings(&printer, &report->model.run, is_sampled);
    lp_profile_free(&counted);
    return problem;
}
