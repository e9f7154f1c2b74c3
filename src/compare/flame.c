/* A stack is as wide as the larger of its two costs, so what was removed still shows. */
#include "src/compare/flame.h"

#include <math.h>
#include <string.h>

#include "src/export/svg.h"

/* In pixels, but for the last. */
enum { WIDTH = 1200, MARGIN = 20, TOP = 104, ROW = 18, TEXT_DROP = 13, TITLE_LENGTH = 150 };

#define LETTER_WIDTH 7.3
#define NARROWEST 0.3
#define FULL_COLOUR                                                                                \
    0.5 /* the change, as a share of the larger cost, that gets the deepest shade                  \
         */

struct node {
    double costs[2], width; /* with its callees; `width` is a cost too */
    double left, filled;
    char *label; /* NULL if it is too narrow to draw */
    uint32_t stack, depth;
};

struct graph {
    const struct lp_comparison *comparison;
    struct node *nodes; /* by stack; 0 is the whole */
    size_t count;
    double scale; /* pixels for one of cost */
    uint32_t rows;
    FILE *out;
};

static void add_up(struct graph *graph) {
    for (uint32_t stack = (uint32_t)graph->count; stack--;) {
        const double *own = graph->comparison->stacks.items[stack].means;
        const struct lp_frame *frame = lp_frame_of(graph->comparison->names, stack);
        struct node *node = &graph->nodes[stack], *caller = &graph->nodes[frame->caller];
        node->stack = stack;
        node->depth = frame->depth;
        node->width += LP_MAX(own[LP_BASE], own[LP_NEW]);
        for (int side = 0; side < 2; side++) node->costs[side] += own[side];
        if (!stack) break;
        caller->width += node->width;
        for (int side = 0; side < 2; side++) caller->costs[side] += node->costs[side];
    }
    graph->scale = (WIDTH - 2 * MARGIN) / LP_MAX(graph->nodes[0].width, 1);
}

static int by_depth_and_label(const void *left, const void *right) {
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    return a->depth != b->depth ? LP_DESCENDING(b->depth, a->depth) : strcmp(a->label, b->label);
}

static void lay_out(struct graph *graph) {
    const struct lp_names *names = graph->comparison->names;
    LP_ARRAY(struct node *) shown = {0};
    graph->nodes[0].label = lp_copy("all");
    for (struct node *node = graph->nodes + 1; node < graph->nodes + graph->count; node++) {
        if (node->width * graph->scale < NARROWEST) continue;
        node->label = lp_function_row_label(names, lp_frame_of(names, node->stack)->function);
        *LP_APPEND(shown) = node;
    }
    LP_SORT(shown, by_depth_and_label);
    graph->rows = 1;
    LP_EACH (item, shown) {
        struct node *node = *item, *caller = &graph->nodes[lp_frame_of(names, node->stack)->caller];
        node->left = caller->left + caller->filled;
        caller->filled += node->width;
        graph->rows = node->depth + 1;
    }
    free(shown.items);
}

/* Red for more and blue for less, which colour-blind readers can tell apart. */
static unsigned colour_of(double change) {
    static const int same[] = {228, 231, 235}, more[] = {240, 98, 77}, less[] = {84, 158, 232};
    double strength = LP_MIN(fabs(change) / FULL_COLOUR, 1);
    unsigned colour = 0;
    for (int i = 0; i < 3; i++)
        colour = colour << 8 |
                 (unsigned)(same[i] + strength * ((change > 0 ? more : less)[i] - same[i]));
    return colour;
}

static void put_text(FILE *out, const char *text, size_t length) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL);
    lp_shorten(clean, length);
    lp_svg_escape(out, clean);
    free(clean);
}

static char *change_label(const double costs[2]) {
    if (costs[LP_BASE] == 0) return lp_copy(costs[LP_NEW] == 0 ? "" : "added");
    if (costs[LP_NEW] == 0) return lp_copy("removed");
    return lp_format("%+.1f%%", 100 * (costs[LP_NEW] / costs[LP_BASE] - 1));
}

static void draw_node(const struct graph *graph, const struct node *node) {
    double x = MARGIN + node->left * graph->scale, width = node->width * graph->scale;
    double larger = LP_MAX(LP_MAX(node->costs[LP_BASE], node->costs[LP_NEW]), 1e-9);
    unsigned y = TOP + (graph->rows - 1 - node->depth) * ROW;
    size_t room = (size_t)(LP_MAX(width - 6, 0) / LETTER_WIDTH);
    char *change = change_label(node->costs), *both = lp_format("%s (%s)", node->label, change);
    fputs("<g><title>", graph->out);
    put_text(graph->out, node->label, SIZE_MAX);
    fprintf(graph->out, ": %s to %s (%s)</title>",
            lp_show_cost(graph->comparison, node->costs[LP_BASE]).text,
            lp_show_cost(graph->comparison, node->costs[LP_NEW]).text, change);
    fprintf(graph->out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"#%06X\"/>",
            x, y, width > 2 ? width - 1 : width, ROW - 1,
            colour_of((node->costs[LP_NEW] - node->costs[LP_BASE]) / larger));
    if (room >= 5) {
        fprintf(graph->out, "<text x=\"%.1f\" y=\"%u\">", x + 3, y + TEXT_DROP);
        put_text(graph->out, lp_text_width(both) <= room ? both : node->label, room);
        fputs("</text>", graph->out);
    }
    fputs("</g>\n", graph->out);
    free(both);
    free(change);
}

static void draw_heading(const struct graph *graph, char *const labels[2]) {
    FILE *out = graph->out;
    fprintf(out, "<text x=\"%d\" y=\"28\" font-size=\"16\" font-weight=\"600\">%s</text>\n", MARGIN,
            graph->comparison->by_instructions ? "Change in Lua instructions"
                                               : "Change in time, on CPU and asleep in calls");
    for (int side = 0; side < 2; side++) {
        fprintf(out, "<text x=\"%d\" y=\"%d\">%s ", MARGIN, 48 + 16 * side,
                side ? "NEW:" : "BASE:");
        put_text(out, labels[side], TITLE_LENGTH);
        fputs("</text>\n", out);
    }
    fprintf(out, "<text x=\"%d\" y=\"88\">cheaper</text>\n", MARGIN);
    for (int step = -4; step <= 4; step++)
        fprintf(out, "<rect x=\"%d\" y=\"78\" width=\"14\" height=\"12\" fill=\"#%06X\"/>\n",
                MARGIN + 114 + 14 * step, colour_of(step * FULL_COLOUR / 4));
    fprintf(out,
            "<text x=\"%d\" y=\"88\">costlier, with callees. A stack is as wide as the larger of "
            "its two mean costs. Point at it for figures.</text>\n",
            MARGIN + 191);
}

void lp_flame_write(const struct lp_comparison *comparison, char *const labels[2], FILE *out) {
    struct graph graph = {comparison, .count = comparison->stacks.count, .out = out};
    graph.nodes = lp_alloc(graph.count * sizeof *graph.nodes);
    add_up(&graph);
    lay_out(&graph);
    unsigned height = TOP + graph.rows * ROW + MARGIN;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"12\" fill=\"#1F2328\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#FFFFFF\"/>\n",
            WIDTH, height, WIDTH, height);
    draw_heading(&graph, labels);
    for (struct node *node = graph.nodes; node < graph.nodes + graph.count; node++) {
        if (node->label) draw_node(&graph, node);
        free(node->label);
    }
    fputs("</svg>\n", out);
    free(graph.nodes);
}
