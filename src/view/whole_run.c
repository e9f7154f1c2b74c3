#include "src/view/whole_run.h"

#include "src/wire/mix.h"

struct move {
    const struct lp_names *from;
    struct lp_names *to;
    struct lp_map texts, functions, stacks; /* the ids in `to`, by a hash of what they are */
    struct lp_map moved;                    /* a stack of `from` to that of `to` */
};

static uint64_t function_key(const struct lp_function *function) {
    uint64_t key = lp_mix(lp_pair(function->name, function->file), function->address);
    key = lp_mix(key, lp_pair((uint32_t)function->defined, function->shape));
    return lp_mix(lp_mix(key, lp_pair(function->source, function->variant)), function->origin);
}

static uint64_t frame_key(uint32_t caller, uint32_t function, int32_t line) {
    return lp_mix(lp_mix(lp_pair(caller, function), 0), (uint32_t)line);
}

/* A replay fills its names without their indexes. */
static void index_names(struct move *move) {
    const struct lp_names *to = move->to;
    for (uint32_t id = 1; id < to->texts.count; id++)
        lp_map_put(&move->texts, lp_hash_text(0, lp_text_of(to, id)), id);
    for (uint32_t id = 1; id < to->functions.count; id++)
        lp_map_put(&move->functions, function_key(lp_function_of(to, id)), id);
    for (uint32_t id = 1; id < to->stacks.count; id++) {
        const struct lp_frame *frame = lp_frame_of(to, id);
        lp_map_put(&move->stacks, frame_key(frame->caller, frame->function, frame->line), id);
    }
}

static uint32_t move_text(struct move *move, uint32_t id) {
    if (!id || id == LP_NO_SOURCE) return id;
    const char *text = lp_text_of(move->from, id);
    uint32_t known = lp_map_get(&move->texts, lp_hash_text(0, text));
    return known ? known : lp_names_text(move->to, text);
}

static uint32_t move_function(struct move *move, uint32_t id) {
    if (!id) return 0;
    struct lp_function function = *lp_function_of(move->from, id);
    function.name = move_text(move, function.name);
    function.file = move_text(move, function.file);
    function.source = move_text(move, function.source);
    uint32_t known = lp_map_get(&move->functions, function_key(&function));
    return known ? known : lp_names_function(move->to, function);
}

static void move_lines(struct move *move, const struct lp_frame *frame) {
    uint32_t source = lp_source_of(lp_function_of(move->from, frame->function));
    uint32_t first = (uint32_t)LP_MAX(frame->line - LP_CONTEXT_LINES, 1);
    for (uint32_t line = first; line <= (uint32_t)frame->line + LP_CONTEXT_LINES; line++) {
        const char *text = lp_line_of(move->from, source, line);
        if (text) lp_names_add_line(move->to, move_text(move, source), line, text);
    }
}

static uint32_t move_frame(struct move *move, uint32_t caller, const struct lp_frame *frame) {
    uint32_t function = move_function(move, frame->function);
    uint32_t known = lp_map_get(&move->stacks, frame_key(caller, function, frame->line));
    move_lines(move, frame);
    return known ? known : lp_names_stack(move->to, caller, function, frame->line);
}

static uint32_t move_stack(struct move *move, uint32_t stack) {
    uint32_t path[LP_MAX_DEPTH], moved = lp_map_get(&move->moved, stack);
    if (moved || !stack) return moved;
    for (size_t depth = lp_stack_path(move->from, stack, path); depth--;)
        moved = move_frame(move, moved, lp_frame_of(move->from, path[depth]));
    lp_map_put(&move->moved, stack, moved);
    return moved;
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) first = (a);                                                                 \
        (a) = (b);                                                                                 \
        (b) = first;                                                                               \
    } while (0)

void lp_view_adopt_findings(struct lp_report *window, struct lp_report *whole) {
    struct move move = {&whole->model.names, &window->model.names};
    SWAP(window->findings, whole->findings);
    SWAP(window->stalls.cases, whole->stalls.cases);
    if (window->findings.list.count) index_names(&move);
    LP_EACH (finding, window->findings.list) {
        finding->stack = move_stack(&move, finding->stack);
        finding->task = move_function(&move, finding->task);
        LP_EACH (part, finding->parts) part->stack = move_stack(&move, part->stack);
    }
    LP_EACH (stall, window->stalls.cases) stall->stack = move_stack(&move, stall->stack);
    lp_map_free(&move.texts);
    lp_map_free(&move.functions);
    lp_map_free(&move.stacks);
    lp_map_free(&move.moved);
}
