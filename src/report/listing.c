#include "src/report/listing.h"

#include <string.h>

#define CONTEXT 3 /* lines on each side of one with a cost */
#define TAB_WIDTH 4
_Static_assert(CONTEXT <= LP_CONTEXT_LINES, "a recording holds the context");

/* Functions may share a line, and then share its row. A function's unknown line has its own. */
struct line_cost {
    uint32_t page;
    int32_t line; /* 0 if it is unknown */
    uint32_t function;
    bool is_chosen;
    struct lp_amount self, total;
    const struct lp_profile_entry *last; /* in its total */
};

/* One text of one file. */
struct source_page {
    uint32_t stack; /* one whose innermost frame is in it */
    uint64_t total; /* of its chosen functions */
    const struct lp_profile_entry *last;
    size_t first, end; /* of its lines, once those are sorted */
};

struct lister {
    struct lp_printer *printer;
    const struct lp_names *names;
    const struct lp_map *chosen;
    LP_ARRAY(struct line_cost) lines;
    LP_ARRAY(struct source_page) pages;
    struct lp_map line_index, page_index; /* to a place plus 1 */
    struct lp_table table;
};

static const struct lp_function *function_at(const struct lister *listing, uint32_t stack) {
    return lp_function_of(listing->names, lp_frame_of(listing->names, stack)->function);
}

static uint32_t page_of(struct lister *listing, uint32_t stack) {
    const struct lp_function *function = function_at(listing, stack);
    uint64_t key = lp_pair(function->file, lp_source_of(function));
    if (!lp_map_get(&listing->page_index, key)) {
        LP_APPEND(listing->pages)->stack = stack;
        lp_map_put(&listing->page_index, key, (uint32_t)listing->pages.count);
    }
    return lp_map_get(&listing->page_index, key) - 1;
}

static struct line_cost *line_of(struct lister *listing, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(listing->names, stack);
    uint32_t page = page_of(listing, stack);
    uint64_t key = lp_pair(page, frame->line > 0 ? (uint32_t)frame->line : ~frame->function);
    if (!lp_map_get(&listing->line_index, key)) {
        *LP_APPEND(listing->lines) = (struct line_cost){page, frame->line, frame->function};
        lp_map_put(&listing->line_index, key, (uint32_t)listing->lines.count);
    }
    return &listing->lines.items[lp_map_get(&listing->line_index, key) - 1];
}

/* Lines of other functions are added up too, or as context they would seem to cost nothing. */
static void add_entry(struct lister *listing, const struct lp_profile_entry *entry) {
    uint32_t stack = lp_stack_from(listing->printer->angle, entry);
    uint32_t doubtful = lp_doubtful_frame(listing->names, stack);
    for (uint32_t at = stack; at; at = lp_frame_of(listing->names, at)->caller) {
        if (!lp_is_lua(function_at(listing, at))) continue;
        struct line_cost *line = line_of(listing, at);
        struct source_page *page = &listing->pages.items[line->page];
        struct lp_amount amount = lp_amount_at(LP_BY_LINE, entry->cost, at == doubtful);
        if (at == stack) lp_amount_add(&line->self, amount);
        if (line->last != entry) lp_amount_add(&line->total, amount);
        line->last = entry;
        if (!lp_map_get(listing->chosen, lp_frame_of(listing->names, at)->function)) continue;
        line->is_chosen = true;
        if (page->last != entry) page->total += amount.all;
        page->last = entry;
    }
}

static int in_order_of_text(const void *left, const void *right) {
    const struct line_cost *a = left, *b = right;
    if (a->page != b->page) return LP_DESCENDING(b->page, a->page);
    return a->line != b->line ? LP_DESCENDING(b->line, a->line)
                              : LP_DESCENDING(a->total.all, b->total.all);
}

static int by_total(const void *left, const void *right) {
    const struct source_page *a = left, *b = right;
    return a->total != b->total ? LP_DESCENDING(a->total, b->total)
                                : LP_DESCENDING(b->first, a->first);
}

static void sort(struct lister *listing) {
    LP_SORT(listing->lines, in_order_of_text);
    for (size_t i = 0; i < listing->lines.count; i++) {
        struct source_page *page = &listing->pages.items[listing->lines.items[i].page];
        if (!page->end) page->first = i;
        page->end = i + 1;
    }
    LP_SORT(listing->pages, by_total);
}

static char *without_tabs(const char *text) {
    char *wide = lp_alloc(TAB_WIDTH * strlen(text) + 1), *out = wide;
    for (; *text; text++) {
        size_t width = *text == '\t' ? TAB_WIDTH - (size_t)(out - wide) % TAB_WIDTH : 1;
        out = (char *)memset(out, *text == '\t' ? ' ' : *text, width) + width;
    }
    return wide;
}

/* Frees `number` and `text`. `cost` may be NULL. */
static void add_row(struct lister *listing, const struct line_cost *cost, char *number,
                    char *text) {
    if (cost) {
        lp_add_amount(listing->printer, &listing->table, cost->self);
        lp_add_amount(listing->printer, &listing->table, cost->total);
        lp_add_share(listing->printer, &listing->table, cost->total.all);
    } else {
        for (int i = 0; i < 3; i++) lp_table_add(&listing->table, "");
    }
    lp_table_take(&listing->table, number);
    lp_table_take(&listing->table, text);
}

static char *stand_in(const struct lister *listing, const struct line_cost *cost) {
    return lp_format("(%s in %s)", cost->line > 0 ? "no source; it is" : "an unknown line",
                     lp_function_name(listing->names, cost->function));
}

/* The rows of a page so far. */
struct page_cursor {
    uint32_t source;
    const struct line_cost *next, *end; /* the costs of the lines that may still come */
    int64_t shown;                      /* the last line; 0 at first */
};

static void add_line(struct lister *listing, struct page_cursor *cursor, int64_t line) {
    while (cursor->next < cursor->end && cursor->next->line < line) cursor->next++;
    const struct line_cost *cost =
        cursor->next < cursor->end && cursor->next->line == line ? cursor->next : NULL;
    const char *text = lp_line_of(listing->names, cursor->source, (uint32_t)line);
    if (!text && !cost) return;
    if (cursor->shown && line > cursor->shown + 1)
        add_row(listing, NULL, lp_copy("..."), lp_copy(""));
    add_row(listing, cost, lp_format("%u", (unsigned)line),
            text ? without_tabs(text) : stand_in(listing, cost));
    cursor->shown = line;
}

static void print_page(struct lister *listing, const struct source_page *page) {
    const struct lp_printer *printer = listing->printer;
    struct page_cursor cursor = {lp_source_of(function_at(listing, page->stack)),
                                 &listing->lines.items[page->first],
                                 &listing->lines.items[page->end]};
    const char *headings[] = {printer->angle.profile->unit->self_heading, "WITH CALLEES", "SHARE",
                              "LINE"};
    for (size_t i = 0; i < LP_COUNT(headings); i++) lp_table_add(&listing->table, headings[i]);
    lp_table_take(&listing->table, lp_spot_label(listing->names, LP_BY_FILE, page->stack));
    for (const struct line_cost *cost = cursor.next; cost < cursor.end; cost++) {
        if (!cost->is_chosen) continue;
        if (cost->line <= 0) {
            add_row(listing, cost, lp_copy("?"), stand_in(listing, cost));
            continue;
        }
        int64_t line = LP_MAX((int64_t)cost->line - CONTEXT, cursor.shown + 1);
        for (; line <= (int64_t)cost->line + CONTEXT; line++) add_line(listing, &cursor, line);
    }
    /* Source is the point here, so a long line is not cut. */
    lp_table_print(&listing->table, (struct lp_screen){SIZE_MAX, printer->screen.colour},
                   printer->out);
}

void lp_print_listing(struct lp_printer *printer, const struct lp_map *chosen) {
    struct lister listing = {printer, printer->angle.profile->names, chosen,
                             .table = {.alignment = "rrrrl"}};
    LP_EACH (entry, printer->angle.profile->entries) add_entry(&listing, entry);
    sort(&listing);
    LP_EACH (page, listing.pages) {
        if (!page->total) break;
        if (page > listing.pages.items) fputc('\n', printer->out);
        print_page(&listing, page);
    }
    free(listing.lines.items);
    free(listing.pages.items);
    lp_map_free(&listing.line_index);
    lp_map_free(&listing.page_index);
}
