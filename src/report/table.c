#include "src/report/table.h"

#include <string.h>

#include "src/base/text.h"

#define MAX_COLUMNS 12
#define GAP 2
#define NARROWEST 16
#define KEPT_START 8    /* characters, with the dots, of a place that is shortened */
#define SOURCE_WIDTH 24 /* to which source gives way before other columns do */

void lp_print_styled(FILE *out, struct lp_screen screen, const char *style, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    if (screen.colour && style)
        fprintf(out, "\033[%sm%s\033[0m", style, clean);
    else
        fputs(clean, out);
    free(clean);
}

void lp_print_wrapped(FILE *out, struct lp_screen screen, size_t indent, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL), *rest = clean;
    size_t column = indent;
    for (const char *word; (word = strsep(&rest, " "));) {
        size_t width = lp_text_width(word);
        if (column > indent && column + 1 + width > screen.width) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        fprintf(out, "%s%s", column > indent ? " " : "", word);
        column += width + (column > indent);
    }
    fputc('\n', out);
    free(clean);
}

void lp_print_cut(FILE *out, struct lp_screen screen, size_t indent, const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    lp_shorten(clean, screen.width - indent);
    fprintf(out, "%s\n", clean);
    free(clean);
}

void lp_table_add(struct lp_table *table, const char *text) {
    *LP_APPEND(table->cells) = lp_clean(text, LP_FOR_TERMINAL);
}

void lp_table_take(struct lp_table *table, char *text) {
    lp_table_add(table, text);
    free(text);
}

/* The number of columns if none can give way. */
static size_t column_to_narrow(const char *alignment, const size_t *widths) {
    size_t widest = strlen(alignment), most = NARROWEST;
    for (size_t i = 0; alignment[i]; i++) {
        if (alignment[i] == 's' && widths[i] > SOURCE_WIDTH) return i;
        if (alignment[i] != 'r' && widths[i] > most) most = widths[widest = i];
    }
    return widest;
}

static void measure(const struct lp_table *table, size_t room, size_t *widths) {
    size_t columns = strlen(table->alignment), total = GAP * (columns - 1);
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % columns] = LP_MAX(widths[i % columns], lp_text_width(table->cells.items[i]));
    for (size_t i = 0; i < columns; i++) total += widths[i];
    for (; total > room; total--) {
        size_t column = column_to_narrow(table->alignment, widths);
        if (column == columns) break;
        widths[column]--;
    }
}

/* The width from the space before "a.lua:3" or "[libz.so]" to the end; 0 without either. */
static size_t width_of_end(const char *text) {
    size_t length = strlen(text);
    while (length && text[length] != ':' && text[length] != '[') length--;
    while (length && text[length] != ' ') length--;
    return length ? lp_text_width(text + length) : 0;
}

/* Returns the place with its name cut before its file, and frees `text`. */
static char *shorten_place(char *text, size_t width) {
    if (lp_text_width(text) <= width) return text;
    size_t kept = LP_MIN(width_of_end(text), width - KEPT_START);
    char *end = text + strlen(text);
    for (size_t left = kept; left;) left -= (*--end & 0xc0) != 0x80;
    end = lp_copy(end);
    lp_shorten(text, width - kept);
    char *both = lp_format("%s%s", text, end);
    free(end);
    free(text);
    return both;
}

void lp_table_print(struct lp_table *table, struct lp_screen screen, FILE *out) {
    size_t widths[MAX_COLUMNS] = {0}, columns = strlen(table->alignment), owed = 0;
    measure(table, screen.width, widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % columns;
        char *cell = table->cells.items[i];
        if (table->alignment[column] == 'p')
            cell = shorten_place(cell, widths[column]);
        else
            lp_shorten(cell, widths[column]);
        size_t slack = widths[column] - lp_text_width(cell);
        bool right = table->alignment[column] == 'r';
        owed += right ? slack : 0;
        if (cell[0]) { /* spaces are owed until text follows them, so no line ends in one */
            fprintf(out, "%*s", (int)owed, "");
            lp_print_styled(out, screen, i < columns ? LP_BOLD : NULL, cell);
            owed = 0;
        }
        owed += GAP + (right ? 0 : slack);
        if (column == columns - 1) {
            fputc('\n', out);
            owed = 0;
        }
        free(cell);
    }
    free(table->cells.items);
    *table = (struct lp_table){.alignment = table->alignment};
}
