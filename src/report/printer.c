#include "src/report/printer.h"

const char *lp_mark(struct lp_printer *printer, struct lp_amount amount) {
    printer->has_marked |= lp_is_estimate(amount);
    return lp_is_estimate(amount) ? "~" : "";
}

struct lp_figure lp_show_share(const struct lp_printer *printer, uint64_t amount) {
    double share = 100.0 * (double)amount / (double)LP_MAX(printer->angle.profile->total, 1);
    struct lp_figure figure = {"<1%"};
    if (share > 0.5) snprintf(figure.text, sizeof figure.text, "%.0f%%", share);
    return figure;
}

void lp_add_amount(struct lp_printer *printer, struct lp_table *table, struct lp_amount amount) {
    struct lp_figure figure = printer->angle.profile->unit->show(amount.all);
    lp_table_take(table,
                  lp_format("%s%s", lp_mark(printer, amount), amount.all ? figure.text : "-"));
}

void lp_add_share(const struct lp_printer *printer, struct lp_table *table, uint64_t amount) {
    lp_table_add(table, amount ? lp_show_share(printer, amount).text : "-");
}

const char *lp_grouping_heading(enum lp_grouping by) {
    return by == LP_BY_LINE ? "LINE" : by == LP_BY_FILE ? "FILE" : "FUNCTION";
}

void lp_print_remark(const struct lp_printer *printer, char *text) {
    lp_print_styled(printer->out, printer->screen, LP_FAINT, text);
    fputc('\n', printer->out);
    free(text);
}

void lp_explain_marks(const struct lp_printer *printer) {
    if (printer->has_marked)
        lp_print_remark(printer, lp_copy("~ estimated: some of it may belong to another line, a "
                                         "caller or a callee"));
}
