#include "src/model/annotations.h"

#include <math.h>

#include "src/model/notify.h"

#define MAX_OPEN_ZONES (1u << 26)

static uint32_t *innermost(struct lp_thread *thread, struct lp_coroutine *coroutine) {
    return coroutine ? &coroutine->zone : &thread->zone;
}

/* Time goes to the innermost zone, which passes it on at its end. */
void lp_zones_charge(struct lp_model *model, const struct lp_thread *thread, uint64_t ns) {
    model->zones.items[thread->zone].cpu_ns += ns;
    for (uint32_t at = thread->top; at; at = model->coroutines.items[at].resumer)
        model->zones.items[model->coroutines.items[at].zone].cpu_ns += ns;
}

static void begin_zone(struct lp_model *model, uint32_t *link, uint32_t path) {
    if (model->open_zones == MAX_OPEN_ZONES) return;
    uint32_t number = model->free_zone ? model->free_zone : (uint32_t)LP_MAX(model->zones.count, 1);
    struct lp_zone *zone = LP_AT(model->zones, number);
    model->free_zone = zone->outer;
    *zone = (struct lp_zone){path, *link, model->now, 0};
    *link = number;
    model->open_zones++;
}

static void end_zone(struct lp_model *model, struct lp_thread *thread,
                     struct lp_coroutine *coroutine, enum lp_zone_ending ending, uint64_t end) {
    uint32_t *link = innermost(thread, coroutine), number = *link;
    struct lp_zone *zone = &model->zones.items[number];
    struct lp_zone_span span = {zone->path, LP_MAX(zone->begin, model->window.begin), end,
                                zone->cpu_ns, ending};
    if (span.begin <= span.end) LP_NOTIFY(model, zone, coroutine ? NULL : thread, coroutine, &span);
    model->zones.items[ *link = zone->outer].cpu_ns += zone->cpu_ns;
    zone->outer = model->free_zone;
    model->free_zone = number;
    model->open_zones--;
}

void lp_zones_end(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                  enum lp_zone_ending ending) {
    while (*innermost(thread, coroutine)) end_zone(model, thread, coroutine, ending, model->now);
}

void lp_zones_drop(struct lp_model *model, struct lp_coroutine *coroutine) {
    while (coroutine->zone)
        end_zone(model, NULL, coroutine, LP_ZONE_CUT,
                 LP_MAX(coroutine->since, model->zones.items[coroutine->zone].begin));
}

static void tell_gpu_zone(struct lp_model *model, const struct lp_thread *thread,
                          const struct lp_event *event) {
    uint64_t ago = LP_MIN(event->value, model->now), begin = model->now - ago;
    struct lp_zone_span span = {event->stack, LP_MAX(begin, model->window.begin),
                                begin + LP_MIN(event->extra, ago), .on_gpu = true};
    if (span.begin <= span.end) LP_NOTIFY(model, zone, thread, NULL, &span);
}

static void tell_gauge(const struct lp_model *model, struct lp_set_value gauge) {
    const struct lp_names *names = &model->names;
    uint32_t name = lp_function_of(names, lp_frame_of(names, gauge.label)->function)->name;
    LP_NOTIFY(model, counter, lp_text_of(names, name), gauge.value);
}

static void set_gauge(struct lp_model *model, struct lp_set_value gauge) {
    if (!isfinite(gauge.value)) return;
    uint32_t number = lp_map_get(&model->gauge_index, gauge.label);
    if (!number)
        lp_map_put(&model->gauge_index, gauge.label, number = (uint32_t)model->gauges.count + 1);
    *LP_AT(model->gauges, number - 1) = gauge;
    tell_gauge(model, gauge);
}

void lp_gauges_repeat(const struct lp_model *model) {
    LP_EACH (gauge, model->gauges) tell_gauge(model, *gauge);
}

void lp_annotations_apply(struct lp_model *model, struct lp_thread *thread,
                          struct lp_coroutine *coroutine, const struct lp_event *event) {
    bool has_owner = event->coroutine ? coroutine != NULL : thread != NULL;
    switch (event->kind) {
    case LP_EVENT_ZONE:
        if (has_owner && event->stack)
            begin_zone(model, innermost(thread, coroutine), event->stack);
        break;
    case LP_EVENT_ZONE_END:
        if (has_owner && *innermost(thread, coroutine))
            end_zone(model, thread, coroutine, LP_MIN(event->value, LP_ZONE_CUT), model->now);
        break;
    case LP_EVENT_GPU_ZONE:
        if (thread && event->stack) tell_gpu_zone(model, thread, event);
        break;
    case LP_EVENT_GAUGE:
        set_gauge(model, (struct lp_set_value){event->stack, lp_gauge_value(event->value)});
        break;
    case LP_EVENT_GAME_FRAME:
        if (thread) LP_NOTIFY(model, frame, thread, event->value);
        break;
    case LP_EVENT_LOG:
        if (thread) LP_NOTIFY(model, log, thread, coroutine, event->text);
        break;
    case LP_EVENT_COROUTINE_NAME:
        if (coroutine) LP_NOTIFY(model, rename, coroutine);
        if (coroutine) coroutine->label = event->stack;
        break;
    default: break;
    }
}
