#include "cli/top/page.h"

#include <string.h>

#include "src/base/text.h"

#define VIEWS (LP_PANELS + 2)
#define WARNINGS_VIEW 5 /* the panels have the other views from 1 */
#define NARROWEST_NAME 12
#define WIDEST_NAME 48
#define REMARK_GAP 2
#define ROWS_FOR_KEYS 5    /* a lower screen leaves the keys out */
#define ROWS_FOR_TOTALS 10 /* and the lines of totals */
#define ROWS_FOR_MEMORY 15
#define ROWS_FOR_GAPS 16     /* for panels that have less, there is no blank line above each */
#define ROWS_FOR_REQUESTS 24 /* panels that have less leave those to their own view */
#define WARNING_SHARE 5      /* beside the panels, warnings take one row in so many at most */

#define LEFT_OUT (-1) /* for a panel's number of rows */

/* The part of the screen that is still free. */
struct area {
    int row, end, columns;
};

static void put_line(struct area *area, enum lp_style style, const char *text) {
    if (area->row < area->end) lp_terminal_put(area->row++, 0, area->columns, style, text);
}

static void take_line(struct area *area, char *text) {
    put_line(area, LP_STYLE_PLAIN, text);
    free(text);
}

static void draw_title(const struct lp_page *page, struct area *area) {
    const struct lp_run *run = page->scene.run;
    const struct lp_glance *glance = &page->scene.glance;
    char *whom = glance->processes.count > 1 ? lp_format("%zu processes", glance->processes.count)
                                             : lp_format("%d", page->pid);
    char *title = lp_format("%s%s%s %s, %s, last %s", page->is_paused ? "PAUSED  " : "", page->name,
                            glance->processes.count > 1 ? "," : "", whom,
                            run->runtimes.count ? run->runtimes.items->version : "no Lua seen",
                            lp_show_time(glance->end - glance->begin).text);
    put_line(area, page->is_paused ? LP_STYLE_WARNING : LP_STYLE_STRONG, title);
    free(title);
    free(whom);
}

/* The longest that fits. */
static void draw_keys(int row, int columns) {
    static const char *const lines[] = {
        ("q quit  p pause  Tab next view  arrows scroll  sort: c CPU  b blocking  n count  w with "
         "callees"),
        "q quit  p pause  Tab view  sort: c CPU  b blocking  n count  w with callees",
        "q quit  p pause  Tab view  c b n w sort", "q quit"};
    size_t i = 0;
    while (i + 1 < LP_COUNT(lines) && (int)strlen(lines[i]) > columns) i++;
    lp_terminal_put(row, 0, columns, LP_STYLE_STRONG, lines[i]);
}

/* Warnings */

struct lines {
    char **items;
    size_t count, capacity;
};

static void add_warning(struct lines *lines, int columns, const char *warning) {
    char *text = NULL, *labelled = lp_format("warning: %s", warning);
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&text, &size));
    lp_print_wrapped(out, (struct lp_screen){(size_t)columns}, 0, labelled);
    fclose(out);
    for (char *rest = text; *rest;) *LP_APPEND(*lines) = lp_copy(strsep(&rest, "\n"));
    free(labelled);
    free(text);
}

static struct lines warning_lines(const struct lp_run *run, int columns) {
    struct lines lines = {0};
    LP_EACH (warning, run->warnings) add_warning(&lines, columns, *warning);
    if (!run->lost) return lines;
    char *text = lp_format("%s events were lost so far, and figures are too low when that "
                           "happens. Leave luaprof a free CPU.",
                           lp_show_count(run->lost).text);
    add_warning(&lines, columns, text);
    free(text);
    return lines;
}

/* Keeps the scroll within `count` rows, of which `room` are seen. */
static size_t first_row(struct lp_page *page, size_t count, int room) {
    page->room = room;
    page->scroll = LP_MIN(page->scroll, (int)count - room);
    page->scroll = LP_MAX(page->scroll, 0);
    return (size_t)page->scroll;
}

static void draw_warnings(struct lp_page *page, struct area *area) {
    struct lines lines = warning_lines(page->scene.run, area->columns);
    bool alone = page->view == WARNINGS_VIEW;
    int room = alone ? area->end - area->row : LP_MAX(area->end / WARNING_SHARE, 1);
    size_t first = alone ? first_row(page, lines.count, room) : 0;
    if (alone && !lines.count) put_line(area, LP_STYLE_PLAIN, "No warnings.");
    for (size_t i = first; i < lines.count && room--; i++) {
        bool is_cut = !alone && !room && i + 1 < lines.count;
        put_line(area, LP_STYLE_WARNING,
                 !is_cut ? lines.items[i]
                 : i     ? "(press 5 for the rest)"
                         : "warning: press 5 to read");
    }
    LP_EACH (line, lines) free(*line);
    free(lines.items);
}

/* Panels */

/* The same in every panel, so that their figures line up. */
static int name_width(int columns) {
    int width = LP_MIN(columns * 7 / 20, WIDEST_NAME);
    return LP_MAX(width, NARROWEST_NAME);
}

/* A figure is shown whole, or not at all. Frees the cells. */
static void draw_row(struct area *area, const struct lp_panel *panel, enum lp_style style,
                     char **cells) {
    int row = area->row, at = name_width(area->columns);
    put_line(area, style, "");
    lp_terminal_put(row, 0, at, style, cells[0]);
    free(cells[0]);
    for (int i = 1; panel->columns[i].heading; i++) {
        int width = panel->columns[i].width, length = lp_terminal_width(cells[i]);
        at += width;
        if (!width)
            lp_terminal_put(row, at + REMARK_GAP, area->columns, style, cells[i]);
        else if (at <= area->columns)
            lp_terminal_put(row, at - length, length, style, cells[i]);
        free(cells[i]);
    }
}

static void draw_heading(struct area *area, const struct lp_panel *panel, size_t first,
                         size_t end) {
    char *cells[LP_PANEL_COLUMNS];
    const char *title = panel->columns[0].heading;
    if (first)
        cells[0] = lp_format("%s (%zu-%zu of %zu)", title, first + 1, end, panel->count);
    else if (end < panel->count)
        cells[0] = lp_format("%s (%zu of %zu)", title, end, panel->count);
    else
        cells[0] = lp_copy(title);
    if ((int)strlen(cells[0]) > name_width(area->columns)) cells[0][strlen(title)] = '\0';
    for (int i = 1; panel->columns[i].heading; i++)
        cells[i] = lp_format("%s%s", i == panel->sorted_by ? "*" : "", panel->columns[i].heading);
    draw_row(area, panel, LP_STYLE_HEADING, cells);
}

/* The area has room for the heading and `rows`. */
static void draw_panel(const struct lp_scene *scene, struct area *area,
                       const struct lp_panel *panel, size_t first, int rows) {
    size_t end = LP_MIN(panel->count, first + (size_t)rows);
    draw_heading(area, panel, first, end);
    if (!panel->count) put_line(area, LP_STYLE_PLAIN, panel->if_empty);
    for (size_t i = first; i < end; i++) {
        char *cells[LP_PANEL_COLUMNS];
        draw_row(area, panel, panel->fill(scene, i, cells), cells);
    }
}

static void draw_one_panel(struct lp_page *page, struct area *area) {
    struct lp_panel panel =
        lp_panel_of(&page->scene, page->view - 1 - (page->view > WARNINGS_VIEW));
    int rows = area->end - area->row - 1;
    if (rows >= 0) draw_panel(&page->scene, area, &panel, first_row(page, panel.count, rows), rows);
}

/* Deals out rows in turn. A panel's first also costs `overhead`, and an empty one comes last. */
static void share_rows(const struct lp_panel *panels, int room, int overhead, int *rows) {
    for (size_t least = 1; least != SIZE_MAX; least--)
        for (int i = 0; i < LP_PANELS; i++)
            if (!rows[i] && panels[i].count >= LP_MAX(least, i >= LP_REQUEST_PANEL) &&
                room > overhead) {
                rows[i] = 1;
                room -= overhead + 1;
            }
    for (int before = 0; room != before;) {
        before = room;
        for (int i = 0; i < LP_PANELS && room; i++)
            if (rows[i] > 0 && (size_t)rows[i] < panels[i].count) {
                rows[i]++;
                room--;
            }
    }
}

static void draw_all_panels(const struct lp_scene *scene, struct area *area) {
    struct lp_panel panels[LP_PANELS];
    int rows[LP_PANELS] = {0}, room = area->end - area->row, gap = room >= ROWS_FOR_GAPS;
    for (int i = 0; i < LP_PANELS; i++) panels[i] = lp_panel_of(scene, i);
    if (room < ROWS_FOR_REQUESTS) panels[LP_REQUEST_PANEL].count = 0;
    /* Where each process has one thread, the two panels would tell much the same. */
    bool has_several = panels[LP_PROCESS_PANEL].count > 1;
    if (!has_several) panels[LP_PROCESS_PANEL].count = 0;
    if (has_several && panels[LP_THREAD_PANEL].count <= panels[LP_PROCESS_PANEL].count + 1)
        rows[LP_THREAD_PANEL] = LEFT_OUT;
    share_rows(panels, room, 1 + gap, rows);
    for (int turn = 0; turn < LP_PANELS; turn++) {
        int i = (turn + LP_PROCESS_PANEL) % LP_PANELS;
        if (rows[i] <= 0) continue;
        area->row += gap;
        draw_panel(scene, area, &panels[i], 0, rows[i]);
    }
}

static void draw_figures(struct lp_page *page, struct area *area) {
    const struct lp_glance *glance = &page->scene.glance;
    draw_title(page, area);
    if (area->end >= ROWS_FOR_TOTALS) {
        take_line(area, lp_threads_line(&page->scene));
        take_line(area, lp_coroutines_line(&page->scene));
    }
    if (area->end >= ROWS_FOR_MEMORY) take_line(area, lp_memory_line(&page->scene));
    if (area->end >= ROWS_FOR_MEMORY && glance->owners)
        put_line(area, LP_STYLE_PLAIN, glance->owners);
    if (area->end >= ROWS_FOR_TOTALS && glance->errors)
        put_line(area, LP_STYLE_ALARM, glance->errors);
    if (!page->view || page->view == WARNINGS_VIEW) draw_warnings(page, area);
    if (!page->view)
        draw_all_panels(&page->scene, area);
    else if (page->view != WARNINGS_VIEW)
        draw_one_panel(page, area);
}

void lp_page_draw(struct lp_page *page) {
    struct lp_size size = lp_terminal_draw();
    struct area area = {0, size.rows, size.columns};
    lp_glance_sort(&page->scene.glance, page->scene.order, page->scene.with_callees);
    if (size.rows >= ROWS_FOR_KEYS) draw_keys(--area.end, size.columns);
    if (page->scene.glance.end)
        draw_figures(page, &area);
    else
        take_line(&area, lp_format("%s %d, measuring...", page->name, page->pid));
    lp_terminal_show();
}

static void turn_to(struct lp_page *page, int view) {
    page->view = view;
    page->scroll = 0;
}

void lp_page_press(struct lp_page *page, int key) {
    switch (key) {
    case 'p':
    case ' ': page->is_paused = !page->is_paused; break;
    case 'c': page->scene.order = LP_BY_CPU; break;
    case 'b': page->scene.order = LP_BY_BLOCKING; break;
    case 'n': page->scene.order = LP_BY_COUNT; break;
    case 'w': page->scene.with_callees = !page->scene.with_callees; break;
    case '\t': turn_to(page, (page->view + 1) % VIEWS); break;
    case LP_KEY_UP: page->scroll--; break;
    case LP_KEY_DOWN: page->scroll++; break;
    case LP_KEY_PAGE_UP: page->scroll -= page->room; break;
    case LP_KEY_PAGE_DOWN: page->scroll += page->room; break;
    default:
        if (key >= '0' && key < '0' + VIEWS) turn_to(page, key - '0');
    }
}
