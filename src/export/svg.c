#include "src/export/svg.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/lens.h"

/* In pixels. A column of the picture is one pixel wide. */
enum {
    MARGIN = 20,
    LEFT = 160,
    RIGHT = LEFT + LP_PICTURE_COLUMNS,
    FIGURE_WIDTH = 62,
    WIDTH = RIGHT + 2 * FIGURE_WIDTH + MARGIN,
    ROW_HEIGHT = 14,
    ROW_PITCH = 17,
    HEADING_PITCH = 26,
    TEXT_DROP = 11, /* from the top of a row to the baseline of its label */
    LETTER_WIDTH = 6,
};

/* In characters. */
enum { TITLE_LENGTH = 84, HOST_LENGTH = 40, HEADING_LENGTH = 70, LABEL_LENGTH = 21 };

#define STEPS (2 * ROW_HEIGHT) /* into which a column's height is shared */
#define LEAST_STEPS 2
#define MOST_TICKS 9
#define INK "#1F2328"
#define FAINT "#59636E"
#define ZONE_COLOUR "#8F7BC9"
#define RULE "#D8DEE4"

/* From the bottom of a column to its top. */
static const enum lp_state layers[] = {LP_ON_CPU,  LP_IO,       LP_BLOCKED,
                                       LP_FUTEX,   LP_RUNNABLE, LP_RESUMING,
                                       LP_UNKNOWN, LP_WAITING,  LP_SUSPENDED};

#define LAYERS ((int)LP_COUNT(layers))

struct svg_page {
    const struct lp_picture *picture;
    const struct lp_totals *totals;
    const struct lp_model *model;
    FILE *out;
    int y; /* all above is drawn */
};

static char *shortened(char *text, size_t length) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    lp_shorten(clean, length);
    free(text);
    return clean;
}

void lp_svg_escape(FILE *out, const char *clean) {
    for (; *clean; clean++)
        if (strchr("<>&\"'", *clean))
            fprintf(out, "&#%d;", *clean);
        else
            fputc(*clean, out);
}

static void put_text(struct svg_page *page, int x, int y, const char *style, const char *clean) {
    fprintf(page->out, "<text x=\"%d\" y=\"%d\" %s>", x, y, style);
    lp_svg_escape(page->out, clean);
    fputs("</text>\n", page->out);
}

static void take_text(struct svg_page *page, int x, int y, const char *style, char *clean) {
    put_text(page, x, y, style, clean);
    free(clean);
}

#define PLAIN "fill=\"" FAINT "\""
#define CENTRED PLAIN " text-anchor=\"middle\""
#define FIGURE PLAIN " text-anchor=\"end\""

static char *count_of(uint64_t count, const char *thing) {
    return lp_format("%s %s%s", lp_show_count(count).text, thing, count == 1 ? "" : "s");
}

/* Without the folders of absolute paths, which are long and mean nothing to other readers. */
static char *title_of(const struct lp_run *run) {
    struct lp_run brief = {0};
    LP_EACH (word, run->command)
        *LP_APPEND(brief.command) = **word == '/' && *basename(*word) ? basename(*word) : *word;
    char *line = lp_run_command_line(&brief);
    free(brief.command.items);
    return shortened(line, TITLE_LENGTH);
}

static void draw_title(struct svg_page *page) {
    const struct lp_model *model = page->model;
    char *host = shortened(lp_copy(model->run.host ? model->run.host : ""), HOST_LENGTH);
    char *threads = count_of(page->totals->threads.count, "thread");
    char *coroutines = count_of(page->totals->coroutines, "coroutine");
    char *resumes = count_of(page->totals->resumes, "resume");
    take_text(page, MARGIN, page->y += 32, "font-size=\"16\" font-weight=\"600\"",
              title_of(&model->run));
    take_text(page, MARGIN, page->y += 19, PLAIN,
              lp_format("%s on %s: %s, %s, %s",
                        lp_show_time(model->window.end - model->window.begin).text, host, threads,
                        coroutines, resumes));
    free(host);
    free(threads);
    free(coroutines);
    free(resumes);
}

static bool is_shown(const struct lp_picture *picture, enum lp_state state) {
    LP_EACH (row, picture->rows)
        if (state == LP_FAILED ? row->failed : row->state_ns[state] > 0) return true;
    return false;
}

static void draw_legend(struct svg_page *page) {
    int x = MARGIN;
    page->y += 25;
    for (int i = 0; i <= LAYERS; i++) {
        enum lp_state state = i < LAYERS ? layers[i] : LP_FAILED;
        const char *name = lp_states[state].name;
        int width = 30 + LETTER_WIDTH * (int)strlen(name);
        if (!is_shown(page->picture, state)) continue;
        if (x + width > WIDTH - MARGIN) x = MARGIN, page->y += ROW_PITCH;
        fprintf(page->out,
                "<rect x=\"%d\" y=\"%d\" width=\"11\" height=\"11\" rx=\"2\" fill=\"%s\"/>", x,
                page->y - 10, lp_states[state].light_colour);
        put_text(page, x + 15, page->y, PLAIN, name);
        x += width;
    }
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t tick_step(uint64_t length) {
    for (uint64_t power = 1;; power *= 10)
        for (uint64_t digit = 1; digit <= 5; digit = digit * 5 / 2)
            if (length / (power * digit) < MOST_TICKS) return power * digit;
}

/* With as many decimals as tell one tick from the next. */
static char *tick_label(uint64_t time, uint64_t step, uint64_t last) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    uint64_t size = 1;
    size_t unit = 0;
    int decimals = 0;
    for (; unit + 1 < LP_COUNT(units) && last >= 1000 * size; unit++) size *= 1000;
    for (; step < size; step *= 10) decimals++;
    return lp_format("%.*f %s", decimals, (double)time / (double)size, units[unit]);
}

/* Times count from the start of the recording, as --begin does. */
static void draw_axis(struct svg_page *page) {
    struct lp_window window = page->picture->window;
    uint64_t step = tick_step(window.end - window.begin);
    page->y += 29;
    for (uint64_t time = (window.begin + step - 1) / step * step; time <= window.end;
         time += step) {
        int x = LEFT + (int)lp_picture_column(page->picture, time);
        take_text(page, x, page->y, x > RIGHT - 2 * MARGIN ? FIGURE : CENTRED,
                  tick_label(time, step, window.end));
        fprintf(page->out, "<path d=\"M%d.5 %dv5\" stroke=\"" FAINT "\"/>\n", x, page->y + 4);
    }
    put_text(page, RIGHT + FIGURE_WIDTH, page->y, FIGURE, "on CPU");
    put_text(page, RIGHT + 2 * FIGURE_WIDTH, page->y, FIGURE, "blocked");
    page->y += 9;
    fprintf(page->out, "<path d=\"M%d %d.5H%d\" stroke=\"" RULE "\"/>\n", MARGIN, page->y,
            WIDTH - MARGIN);
}

static int *largest_of(int steps[LAYERS]) {
    int *largest = steps;
    for (int i = 1; i < LAYERS; i++)
        if (steps[i] > *largest) largest = &steps[i];
    return largest;
}

/* The top of each layer, in steps. A column in which the row lives at all is filled, and a state
 * that occurs in it gets a pixel, so that nothing brief is lost. The largest shares pay for it. */
static void stack_column(const double shares[LP_STATE_COUNT], uint8_t tops[LAYERS]) {
    double whole = 0;
    int steps[LAYERS], spare = STEPS;
    for (int i = 0; i < LAYERS; i++) whole += shares[layers[i]];
    for (int i = 0; i < LAYERS; i++) {
        double share = shares[layers[i]];
        steps[i] = share > 0 ? (int)(share / whole * STEPS + 0.5) : 0;
        if (share > 0 && steps[i] < LEAST_STEPS) steps[i] = LEAST_STEPS;
        spare -= steps[i];
    }
    for (; spare < 0; spare++) --*largest_of(steps);
    if (whole > 0) *largest_of(steps) += spare;
    for (int i = 0; i < LAYERS; i++) tops[i] = (uint8_t)(steps[i] + (i ? tops[i - 1] : 0));
}

/* Ends a path element with the area under some tops. */
static void end_with_outline(FILE *out, const uint8_t tops[LP_PICTURE_COLUMNS]) {
    int height = 0, since = 0;
    fputs(" d=\"M0 0", out);
    for (int column = 0; column <= LP_PICTURE_COLUMNS; column++) {
        int top = column < LP_PICTURE_COLUMNS ? tops[column] : 0;
        if (top == height) continue;
        fprintf(out, "h%dV%d", column - since, top);
        height = top;
        since = column;
    }
    fputs("z\"/>\n", out);
}

/* The area under the layer's top. The layers below it are drawn over that. */
static void draw_layer(FILE *out, const struct lp_picture_row *row,
                       uint8_t tops[LP_PICTURE_COLUMNS][LAYERS], int layer) {
    enum lp_state state = layers[layer];
    uint8_t own[LP_PICTURE_COLUMNS];
    for (int column = 0; column < LP_PICTURE_COLUMNS; column++)
        own[column] = row->shares[column][state] > 0 ? tops[column][layer] : 0;
    fprintf(out, "<path data-state=\"%s\" data-ns=\"%" PRIu64 "\" fill=\"%s\"",
            lp_states[state].name, row->state_ns[state], lp_states[state].light_colour);
    end_with_outline(out, own);
}

static void draw_states(struct svg_page *page, const struct lp_picture_row *row) {
    uint8_t tops[LP_PICTURE_COLUMNS][LAYERS];
    for (int column = 0; column < LP_PICTURE_COLUMNS; column++)
        stack_column(row->shares[column], tops[column]);
    fprintf(page->out, "<g transform=\"translate(%d %d) scale(1 -.5)\">\n", LEFT,
            page->y + ROW_HEIGHT);
    for (int layer = LAYERS; layer--;)
        if (row->state_ns[layers[layer]]) draw_layer(page->out, row, tops, layer);
    if (row->failed)
        fprintf(page->out, "<path data-state=\"failed\" fill=\"%s\" d=\"M%d 0h3V%dh-3z\"/>\n",
                lp_states[LP_FAILED].light_colour,
                (int)lp_picture_column(page->picture, row->end) + 1, STEPS);
    fputs("</g>\n", page->out);
}

static void draw_figures(struct svg_page *page, const uint64_t state_ns[LP_STATE_COUNT],
                         const char *style) {
    uint64_t figures[] = {state_ns[LP_ON_CPU], lp_asleep_ns(state_ns)};
    for (int i = 0; i < 2; i++)
        if (figures[i])
            put_text(page, RIGHT + (i + 1) * FIGURE_WIDTH, page->y + TEXT_DROP, style,
                     lp_show_time(figures[i]).text);
}

static char *row_label(const struct svg_page *page, const struct lp_picture_row *row,
                       const char *entity) {
    if (!row->is_coroutine) return lp_format("%" PRIu64 " %s", row->number, row->name);
    const struct lp_names *names = &page->model->names;
    if (row->label)
        return lp_format("co%" PRIu64 " %s", row->number, lp_zone_name(names, row->label));
    struct lp_lens lens = {.names = names};
    uint32_t name = lp_function_of(names, lp_task_of(&lens, row->body, row->stack))->name;
    free(lens.verdicts.items);
    return name ? lp_format("co%" PRIu64 " %s", row->number, lp_text_of(names, name))
                : lp_copy(entity);
}

static void draw_row(struct svg_page *page, const struct lp_picture_row *row) {
    char *entity = lp_format("%d/%s%" PRIu64, row->pid, row->is_coroutine ? "co" : "", row->number);
    char *label = row_label(page, row, entity);
    fprintf(page->out, "<g data-entity=\"%s\">\n", entity);
    take_text(page, MARGIN + 8, page->y + TEXT_DROP, PLAIN, shortened(label, LABEL_LENGTH));
    draw_states(page, row);
    draw_figures(page, row->state_ns, FIGURE);
    fputs("</g>\n", page->out);
    page->y += ROW_PITCH;
    free(entity);
}

/* Its figures are those of the whole group, with the rows that are left out. `state_ns` may be
 * NULL. */
static void draw_heading(struct svg_page *page, const char *clean, size_t shown, uint64_t all,
                         const uint64_t state_ns[LP_STATE_COUNT]) {
    page->y += HEADING_PITCH - ROW_PITCH;
    fprintf(page->out, "<text x=\"%d\" y=\"%d\"><tspan font-weight=\"600\">", MARGIN,
            page->y + TEXT_DROP);
    lp_svg_escape(page->out, clean);
    fputs("</tspan>", page->out);
    if (shown < all)
        fprintf(page->out, " <tspan dx=\"6\" " PLAIN ">%zu of %s</tspan>", shown,
                lp_show_count(all).text);
    fputs("</text>\n", page->out);
    if (all > 1 && state_ns)
        draw_figures(page, state_ns, "font-weight=\"600\" text-anchor=\"end\"");
    page->y += ROW_PITCH;
}

static void draw_threads(struct svg_page *page) {
    uint64_t state_ns[LP_STATE_COUNT] = {0};
    LP_EACH (thread, page->totals->threads)
        for (int state = 0; state < LP_STATE_COUNT; state++)
            state_ns[state] += thread->state_ns[state];
    draw_heading(page, "Threads", page->picture->plan->best_threads.count,
                 page->totals->threads.count, state_ns);
    LP_EACH (row, page->picture->rows)
        if (!row->is_coroutine) draw_row(page, row);
}

/* A body that only wraps another function says little, so that one is named too. */
static char *group_label(const struct svg_page *page, uint32_t body) {
    const struct lp_names *names = &page->model->names;
    struct lp_lens lens = {.names = names};
    uint32_t task = body;
    bool agree = true;
    LP_EACH (row, page->picture->rows) {
        if (!row->is_coroutine || row->body != body || !row->stack) continue;
        uint32_t own = lp_task_of(&lens, body, row->stack);
        agree &= task == body || task == own;
        task = own;
    }
    free(lens.verdicts.items);
    char *label = lp_function_label(names, body);
    if (!agree || task == body) return label;
    char *inner = lp_function_label(names, task), *both = lp_format("%s < %s", inner, label);
    free(inner);
    free(label);
    return both;
}

static void draw_group(struct svg_page *page, const struct lp_group_total *group) {
    size_t shown = 0;
    LP_EACH (row, page->picture->rows) shown += row->is_coroutine && row->body == group->body;
    if (!shown) return;
    char *body = shortened(group_label(page, group->body), HEADING_LENGTH);
    draw_heading(page, body, shown, group->count, group->state_ns);
    LP_EACH (row, page->picture->rows)
        if (row->is_coroutine && row->body == group->body) draw_row(page, row);
    free(body);
}

/* A column is filled as far as the zone was open in it, anywhere. */
static void draw_zone(struct svg_page *page, const struct lp_picture_zone *zone) {
    const struct lp_names *names = &page->model->names;
    const struct lp_zone_total *total = zone->total;
    int indent = (int)LP_MIN(lp_frame_of(names, total->path)->depth - 1, LP_PICTURE_ZONES);
    char *label = lp_format("%s%s", total->on_gpu && !indent ? "GPU: " : "",
                            lp_zone_name(names, total->path));
    uint8_t tops[LP_PICTURE_COLUMNS];
    for (int column = 0; column < LP_PICTURE_COLUMNS; column++) {
        int steps = (int)(LP_MIN(zone->shares[column], 1) * STEPS + 0.5);
        tops[column] = (uint8_t)(zone->shares[column] > 0 ? LP_MAX(steps, LEAST_STEPS) : 0);
    }
    take_text(page, MARGIN + 8 + indent * LETTER_WIDTH, page->y + TEXT_DROP, PLAIN,
              shortened(label, (size_t)(LABEL_LENGTH - indent)));
    fprintf(page->out,
            "<path data-wall-ns=\"%" PRIu64
            "\" transform=\"translate(%d %d) scale(1 -.5)\" fill=\"" ZONE_COLOUR "\"",
            total->wall.total_ns, LEFT, page->y + ROW_HEIGHT);
    end_with_outline(page->out, tops);
    if (!total->on_gpu)
        put_text(page, RIGHT + FIGURE_WIDTH, page->y + TEXT_DROP, FIGURE,
                 lp_show_time(total->cpu_ns).text);
    put_text(page, RIGHT + 2 * FIGURE_WIDTH, page->y + TEXT_DROP, FIGURE,
             lp_show_time(total->wall.total_ns).text);
    page->y += ROW_PITCH;
}

static void draw_zones(struct svg_page *page) {
    const struct lp_picture *picture = page->picture;
    if (!picture->zone_count) return;
    draw_heading(page, "Zones", picture->zone_count, picture->all_zones, NULL);
    put_text(page, RIGHT + FIGURE_WIDTH, page->y - ROW_PITCH + TEXT_DROP, FIGURE, "on CPU");
    put_text(page, RIGHT + 2 * FIGURE_WIDTH, page->y - ROW_PITCH + TEXT_DROP, FIGURE, "wall");
    for (size_t i = 0; i < picture->zone_count; i++) draw_zone(page, &picture->zones[i]);
}

static void draw_notes(struct svg_page *page) {
    const struct lp_run *run = &page->model->run;
    struct lp_window window = page->picture->window;
    char *shortfall = lp_plan_shortfall(page->picture->plan);
    take_text(page, MARGIN, page->y += 22, PLAIN,
              lp_format("A pixel is %s wide; its height is shared among the states in it.",
                        lp_show_time((window.end - window.begin) / LP_PICTURE_COLUMNS).text));
    put_text(page, WIDTH - MARGIN, page->y, FIGURE, "luaprof");
    if (shortfall)
        take_text(page, MARGIN, page->y += ROW_PITCH, PLAIN,
                  lp_format("Shows %s, chosen mostly by how busy they were.", shortfall));
    if (run->lost)
        take_text(page, MARGIN, page->y += ROW_PITCH, PLAIN,
                  lp_format("%s events were lost.", lp_show_count(run->lost).text));
    if (!run->complete)
        put_text(page, MARGIN, page->y += ROW_PITCH, PLAIN, "The recording is cut off.");
    page->y += MARGIN - 4;
    free(shortfall);
}

/* The picture brings its own background, since it cannot know that of the page around it. */
static void write_document(const char *content, int height, FILE *out) {
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" role=\"img\" font-size=\"11\" fill=\"" INK "\" "
            "font-family=\"-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif\">\n"
            "<title>The states of threads and coroutines over time</title>\n"
            "<rect x=\".5\" y=\".5\" width=\"%d\" height=\"%d\" rx=\"6\" fill=\"#FFFFFF\" "
            "stroke=\"" RULE "\"/>\n%s</svg>\n",
            WIDTH, height, WIDTH, height, WIDTH - 1, height - 1, content);
}

void lp_write_svg(const struct lp_picture *picture, const struct lp_totals *totals, FILE *out) {
    char *content = NULL;
    size_t size;
    struct svg_page page = {picture, totals, totals->observer.model,
                            lp_must(open_memstream(&content, &size))};
    draw_title(&page);
    draw_legend(&page);
    draw_axis(&page);
    draw_threads(&page);
    LP_EACH (group, totals->groups) draw_group(&page, group);
    draw_zones(&page);
    draw_notes(&page);
    if (fclose(page.out) != 0) lp_must(NULL);
    write_document(content, page.y, out);
    free(content);
}
