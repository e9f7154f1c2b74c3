#include "src/report/row_labels.h"

#include "src/model/vms.h"
#include "src/report/zones.h"

#define SEVERAL UINT32_MAX

struct lp_row_task {
    uint64_t ordinal;
    uint32_t stack; /* the last that was seen */
    uint32_t task;  /* 0 for none but the body */
    uint32_t rank;  /* of that as a router's handler */
};

static struct lp_row_task *row_of(struct lp_row_labels *labels,
                                  const struct lp_coroutine *coroutine) {
    struct lp_row_task *row = LP_AT(labels->rows, coroutine->handle);
    if (row->ordinal != coroutine->ordinal) *row = (struct lp_row_task){coroutine->ordinal};
    return row;
}

static void see(struct lp_row_labels *labels, const struct lp_coroutine *coroutine,
                uint32_t stack) {
    struct lp_row_task *row = row_of(labels, coroutine);
    if (!stack || stack == row->stack) return;
    uint32_t body = lp_frame_of(labels->lens->names, coroutine->body)->function;
    const struct lp_handling *handling = lp_routers_follow(&labels->routers, body, stack, false);
    row->stack = stack;
    if (handling->handler == body || handling->rank < row->rank) return;
    bool is_only = !row->task || row->task == handling->handler || handling->rank > row->rank;
    row->task = is_only ? handling->handler : SEVERAL;
    row->rank = handling->rank;
}

static void on_coroutine_span(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                              const struct lp_span *span) {
    if (span->stack) see((struct lp_row_labels *)observer, coroutine, span->stack);
}

static void on_whole_slice(struct lp_observer *observer, const struct lp_coroutine *coroutine,
                           const struct lp_whole_slice *slice) {
    (void)slice;
    see((struct lp_row_labels *)observer, coroutine, coroutine->stack);
}

static void on_told(struct lp_observer *observer, const struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)thread;
    if (event->kind == LP_EVENT_FAILURE)
        see((struct lp_row_labels *)observer, coroutine, event->stack);
}

void lp_row_labels_init(struct lp_row_labels *labels, struct lp_model *model,
                        struct lp_lens *lens) {
    *labels = (struct lp_row_labels){
        {.coroutine_span = on_coroutine_span, .whole_slice = on_whole_slice, .told = on_told},
        lens,
        .routers.lens = lens};
    lp_model_observe(model, &labels->observer);
}

static uint32_t function_of(struct lp_row_labels *labels, const struct lp_coroutine *coroutine) {
    uint32_t task = row_of(labels, coroutine)->task;
    return coroutine->label || !task || task == SEVERAL
               ? lp_shown_as(labels->lens->names, coroutine)
               : task;
}

static char *add_owner(char *label, const struct lp_row_labels *labels,
                       const struct lp_coroutine *coroutine) {
    const struct lp_vm *vm = lp_vm_at(labels->observer.model, coroutine->vm);
    if (coroutine->handler)
        return lp_add_text(label, " (%s)", lp_zone_name(labels->lens->names, coroutine->handler));
    return vm && vm->has_sibling && vm->name[0] ? lp_add_text(label, " (%s)", vm->name) : label;
}

char *lp_row_label(struct lp_row_labels *labels, const struct lp_coroutine *coroutine) {
    return add_owner(lp_function_label(labels->lens->names, function_of(labels, coroutine)), labels,
                     coroutine);
}

char *lp_short_row_label(struct lp_row_labels *labels, const struct lp_coroutine *coroutine) {
    const struct lp_names *names = labels->lens->names;
    uint32_t id = function_of(labels, coroutine);
    const struct lp_function *function = lp_function_of(names, id);
    bool needs_place = id && !function->name && function->origin < LP_FROM_C;
    return add_owner(needs_place ? lp_place_label(names, id, function->defined)
                                 : lp_copy(lp_function_name(names, id)),
                     labels, coroutine);
}

void lp_row_labels_free(struct lp_row_labels *labels) {
    free(labels->rows.items);
    lp_routers_free(&labels->routers);
}
