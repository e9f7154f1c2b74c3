#include "src/model/annotations.h"

#include <math.h>

#include "src/model/charges.h"
#include "src/model/notify.h"

#define MAX_OPEN_ZONES (1u << 26)

static uint32_t *innermost(struct lp_thread *thread, struct lp_coroutine *coroutine) {
    return coroutine ? &coroutine->zone : &thread->zone;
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

/* The time so far belongs to the zones as they were. Returns whether the zone's owner is alive. */
static bool prepare(struct lp_model *model, struct lp_thread *thread,
                    const struct lp_coroutine *coroutine, const struct lp_event *event) {
    if (thread) lp_charge(model, thread);
    return event->coroutine ? coroutine != NULL : thread != NULL;
}

void lp_on_zone(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                const struct lp_event *event) {
    if (prepare(model, thread, coroutine, event) && event->stack)
        begin_zone(model, innermost(thread, coroutine), event->stack);
}

void lp_on_zone_end(struct lp_model *model, struct lp_thread *thread,
                    struct lp_coroutine *coroutine, const struct lp_event *event) {
    if (prepare(model, thread, coroutine, event) && *innermost(thread, coroutine))
        end_zone(model, thread, coroutine, LP_MIN(event->value, LP_ZONE_CUT), model->now);
}

void lp_on_gpu_zone(struct lp_model *model, struct lp_thread *thread,
                    struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    uint64_t ago = LP_MIN(event->value, model->now), begin = model->now - ago;
    struct lp_zone_span span = {event->stack, LP_MAX(begin, model->window.begin),
                                begin + LP_MIN(event->extra, ago), .on_gpu = true};
    if (event->stack && span.begin <= span.end) LP_NOTIFY(model, zone, thread, NULL, &span);
}

void lp_on_gauge(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
                 const struct lp_event *event) {
    (void)thread, (void)coroutine;
    set_gauge(model, (struct lp_set_value){event->stack, lp_gauge_value(event->value)});
}

void lp_on_game_frame(struct lp_model *model, struct lp_thread *thread,
                      struct lp_coroutine *coroutine, const struct lp_event *event) {
    (void)coroutine;
    LP_NOTIFY(model, game_frame, thread, event->value);
}

void lp_on_log(struct lp_model *model, struct lp_thread *thread, struct lp_coroutine *coroutine,
               const struct lp_event *event) {
    LP_NOTIFY(model, log, thread, coroutine, event->text);
}
