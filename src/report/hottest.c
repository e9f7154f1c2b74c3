#include "src/report/hottest.h"

#include <string.h>

/* Percent of the profile that a row of the summary needs, and one that names no code. */
#define LEAST_SHARE 2
#define LEAST_VAGUE_SHARE 5

#define NEARLY_ALL 95  /* percent of a spot, from which its cause goes without a figure */
#define LEAST_CAUSE 10 /* percent of a spot, below which nothing is named as its cause */

static double percent(uint64_t part, uint64_t whole) {
    return 100.0 * (double)part / (double)LP_MAX(whole, 1);
}

/* "from build a.lua:5", or "in inflate [libz.so.1] (80%)". */
static char *cause_text(struct lp_printer *printer, const struct lp_spot_total *spot) {
    const struct lp_profile *profile = printer->angle.profile;
    double share = percent(spot->cause_amount.all, spot->self.all);
    if (!spot->cause || share < LEAST_CAUSE) return lp_copy("");
    char figure[16] = "";
    if (share < NEARLY_ALL) snprintf(figure, sizeof figure, " (%.0f%%)", share);
    char *label = lp_spot_label(profile->names, profile->lacks_lines ? LP_BY_FUNCTION : LP_BY_LINE,
                                spot->cause);
    char *text = lp_format("%s %s%s%s", spot->cause_is_caller ? "from" : "in",
                           lp_mark(printer, spot->cause_amount), label, figure);
    free(label);
    return text;
}

/* What the last column says of a spot. */
static char *comment_on(struct lp_printer *printer, const struct lp_spot_total *spot) {
    struct lp_angle angle = printer->angle;
    const char *source =
        angle.by == LP_BY_LINE ? lp_frame_source(angle.profile->names, spot->stack) : "";
    if (source[0] || angle.by == LP_BY_FILE) return lp_copy(source);
    char *cause = cause_text(printer, spot);
    if (angle.by == LP_BY_FUNCTION || !cause[0]) return cause;
    char *text = lp_format("-- %s", cause); /* as a Lua comment, among lines of source */
    free(cause);
    return text;
}

static const char *comments_heading(struct lp_printer *printer, struct lp_spots spots) {
    bool has_comments = false;
    LP_EACH (spot, spots) {
        char *comment = comment_on(printer, spot);
        has_comments |= comment[0] != '\0';
        free(comment);
    }
    return !has_comments ? "" : printer->angle.by == LP_BY_LINE ? "SOURCE" : "MOSTLY";
}

/* The user's lines include their library calls, so beside them a total would only confuse. */
static void print_spots(struct lp_printer *printer, struct lp_spots spots) {
    struct lp_angle angle = printer->angle;
    const struct lp_cost_unit *unit = angle.profile->unit;
    bool has_totals = !angle.is_users, has_calls = angle.profile->has_calls;
    char alignment[8];
    struct lp_table table = {.alignment = alignment};
    snprintf(alignment, sizeof alignment, "prr%s%s%c", has_totals ? "r" : "", has_calls ? "r" : "",
             angle.by == LP_BY_LINE ? 's' : 'p');
    lp_table_add(&table, lp_grouping_heading(angle.by));
    lp_table_add(&table, has_totals ? unit->self_heading : unit->heading);
    lp_table_add(&table, "SHARE");
    if (has_totals) lp_table_add(&table, "WITH CALLEES");
    if (has_calls) lp_table_add(&table, "CALLS");
    lp_table_add(&table, comments_heading(printer, spots));
    LP_EACH (spot, spots) {
        lp_table_take(&table, lp_spot_label(angle.profile->names, angle.by, spot->stack));
        lp_add_amount(printer, &table, spot->self);
        lp_add_share(printer, &table, spot->self.all);
        if (has_totals) lp_add_amount(printer, &table, spot->total);
        if (has_calls) lp_table_add(&table, lp_show_count(spot->calls).text);
        lp_table_take(&table, comment_on(printer, spot));
    }
    lp_table_print(&table, printer->screen, printer->out);
}

void lp_print_hottest(struct lp_printer *printer, size_t rows) {
    struct lp_spots spots = lp_rank_spots(printer->angle);
    uint64_t rest = 0;
    for (size_t i = rows; i < spots.count; i++) rest += spots.items[i].self.all;
    print_spots(printer, (struct lp_spots){spots.items, LP_MIN(rows, spots.count)});
    if (spots.count > rows)
        lp_print_remark(printer,
                        lp_format("and %s more%s%s", lp_show_count(spots.count - rows).text,
                                  rest ? ", with " : "",
                                  rest ? lp_show_share(printer, rest).text : ""));
    free(spots.items);
}

static bool is_vague(const struct lp_names *names, const struct lp_spot_total *spot) {
    const struct lp_function *function =
        lp_function_of(names, lp_frame_of(names, spot->stack)->function);
    return function->origin == LP_FROM_NOWHERE ||
           (function->origin == LP_FROM_C && !function->name);
}

void lp_summarise_spots(struct lp_printer *printer, struct lp_spots spots, size_t rows) {
    const struct lp_profile *profile = printer->angle.profile;
    struct lp_spots shown = {0};
    LP_EACH (spot, spots) {
        double share = percent(spot->self.all, profile->total);
        if (shown.count == rows || !spot->self.all || (shown.count && share < LEAST_SHARE)) break;
        if (share >= LEAST_VAGUE_SHARE || !is_vague(profile->names, spot))
            *LP_APPEND(shown) = *spot;
    }
    if (shown.count) {
        fputc('\n', printer->out);
        print_spots(printer, shown);
    }
    free(shown.items);
}
