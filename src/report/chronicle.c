#include "src/report/chronicle.h"

#include "src/wire/stamp.h"

#define GRAINS 40 /* in all the progress so far, by each measure */
#define MOST_LINES 1024
#define MOST_HEAPS 256

/* Two neighbours that are kept apart span a grain of some measure. */
_Static_assert(2 * GRAINS * LP_PROGRESSES + 4 < LP_MOMENTS, "joining periods must make room");

static size_t present(const struct lp_chronicle *chronicle) {
    return chronicle->moments.count - 1;
}

void lp_chronicle_begin(struct lp_chronicle *chronicle, uint64_t time) {
    LP_APPEND(chronicle->moments)->time = time;
    LP_APPEND(chronicle->moments)->time = time;
}

static bool spans_grain(const struct lp_moment *from, const struct lp_moment *to,
                        const struct lp_moment *now) {
    if (to->time - from->time < LP_MS) return false;
    for (int by = 0; by < LP_PROGRESSES; by++)
        if (to->progress[by] - from->progress[by] > now->progress[by] / GRAINS) return true;
    return false;
}

/* `places` has the new place of each period. */
static void join_series(struct lp_period *periods, const size_t *places, size_t count) {
    for (size_t i = 1; i < count; i++) {
        struct lp_period period = periods[i];
        if (places[i] == places[i - 1]) period.low = LP_MIN(period.low, periods[places[i]].low);
        periods[places[i]] = period;
    }
}

static void join_periods(struct lp_chronicle *chronicle) {
    struct lp_moment *all = chronicle->moments.items;
    size_t places[LP_MOMENTS] = {0, 1}, count = chronicle->moments.count;
    for (size_t i = 2; i < count; i++) {
        struct lp_moment moment = all[i];
        size_t open = places[i - 1];
        places[i] = open + spans_grain(&all[open - 1], &moment, &all[count - 1]);
        if (places[i] == open) moment.longest_ns = LP_MAX(moment.longest_ns, all[open].longest_ns);
        all[places[i]] = moment;
    }
    if (chronicle->whole) join_series(chronicle->whole->periods, places, count);
    LP_EACH (line, chronicle->lines) join_series((*line)->periods, places, count);
    LP_EACH (heap, chronicle->heaps) {
        join_series((*heap)->major, places, count);
        join_series((*heap)->any, places, count);
    }
    chronicle->moments.count = places[count - 1] + 1;
}

static void carry_over(struct lp_live_series *series, size_t to) {
    series->periods[to] = series->periods[to - 1];
    series->periods[to].low = series->value;
}

static void open_period(struct lp_chronicle *chronicle) {
    if (chronicle->moments.count == LP_MOMENTS) join_periods(chronicle);
    size_t added = chronicle->moments.count;
    *LP_APPEND(chronicle->moments) = (struct lp_moment){0};
    if (chronicle->whole) carry_over(chronicle->whole, added);
    LP_EACH (line, chronicle->lines) carry_over(*line, added);
    LP_EACH (heap, chronicle->heaps)
        (*heap)->major[added].low = (*heap)->any[added].low = LP_NO_READING;
}

/* A period ends with its last event, so that a change is not dated after a quiet spell. */
void lp_chronicle_advance(struct lp_chronicle *chronicle, struct lp_moment now) {
    struct lp_moment *last = &chronicle->moments.items[present(chronicle)];
    for (int by = 0; by < LP_PROGRESSES; by++)
        now.progress[by] = LP_MAX(now.progress[by], last->progress[by]);
    if (now.time > last->time && spans_grain(last - 1, &now, &now))
        open_period(chronicle);
    else
        now.longest_ns = LP_MAX(now.longest_ns, last->longest_ns);
    chronicle->moments.items[present(chronicle)] = now;
}

/* Lines */

static size_t room_for_line(struct lp_chronicle *chronicle) {
    struct lp_live_series **all = chronicle->lines.items;
    size_t oldest = 0;
    if (chronicle->lines.count < MOST_LINES) return chronicle->lines.count;
    for (size_t i = 1; i < MOST_LINES; i++)
        if (all[i]->last_sample < all[oldest]->last_sample) oldest = i;
    lp_map_remove(&chronicle->line_index, all[oldest]->line);
    free(all[oldest]);
    return oldest;
}

static struct lp_live_series *find_line(const struct lp_chronicle *chronicle, uint64_t line) {
    uint32_t number = lp_map_get(&chronicle->line_index, line);
    return number ? chronicle->lines.items[number - 1] : NULL;
}

static struct lp_live_series *add_line(struct lp_chronicle *chronicle, uint64_t line,
                                       uint32_t lead) {
    size_t place = room_for_line(chronicle);
    struct lp_live_series *series = *LP_AT(chronicle->lines, place) = lp_alloc(sizeof *series);
    series->lead = lead;
    series->line = line;
    lp_map_put(&chronicle->line_index, line, (uint32_t)place + 1);
    return series;
}

void lp_chronicle_allocate(struct lp_chronicle *chronicle, uint64_t line, uint32_t lead,
                           uint64_t bytes, bool is_by_c) {
    if (!chronicle->whole) chronicle->whole = lp_alloc(sizeof *chronicle->whole);
    struct lp_live_series *both[] = {chronicle->whole, find_line(chronicle, line)};
    if (!both[1]) both[1] = add_line(chronicle, line, lead);
    for (size_t i = 0; i < LP_COUNT(both); i++) {
        both[i]->last_sample = chronicle->moments.items[present(chronicle)].time;
        if (!both[i]->first_sample) both[i]->first_sample = both[i]->last_sample;
        both[i]->periods[present(chronicle)].allocated += bytes;
        both[i]->periods[present(chronicle)].samples++;
        both[i]->by_c += is_by_c ? bytes : 0;
    }
}

void lp_chronicle_keep(struct lp_chronicle *chronicle, uint64_t line, int64_t change) {
    struct lp_live_series *both[] = {chronicle->whole, find_line(chronicle, line)};
    for (size_t i = 0; both[1] && i < LP_COUNT(both); i++) {
        struct lp_live_series *series = both[i];
        struct lp_period *period = &series->periods[present(chronicle)];
        series->at_major = lp_live_at_major(chronicle, series);
        series->majors = chronicle->majors;
        series->value += change;
        period->low = LP_MIN(period->low, series->value);
    }
}

/* Heaps */

static struct lp_floors *floors_of(struct lp_chronicle *chronicle, uint32_t heap) {
    uint32_t number = lp_map_get(&chronicle->heap_index, heap);
    if (number) return chronicle->heaps.items[number - 1];
    if (chronicle->heaps.count == MOST_HEAPS) return NULL;
    struct lp_floors *floors = *LP_APPEND(chronicle->heaps) = lp_alloc(sizeof *floors);
    for (size_t i = 0; i < LP_MOMENTS; i++)
        floors->major[i].low = floors->any[i].low = LP_NO_READING;
    lp_map_put(&chronicle->heap_index, heap, (uint32_t)chronicle->heaps.count);
    return floors;
}

void lp_chronicle_collect(struct lp_chronicle *chronicle, uint32_t heap, uint64_t bytes,
                          bool is_major) {
    struct lp_floors *floors = floors_of(chronicle, heap);
    size_t now = present(chronicle);
    chronicle->majors += is_major;
    if (is_major) chronicle->last_major = chronicle->moments.items[now].time;
    if (!floors || !bytes) return;
    floors->any[now].low = LP_MIN(floors->any[now].low, (int64_t)bytes);
    if (is_major) floors->major[now].low = LP_MIN(floors->major[now].low, (int64_t)bytes);
}

void lp_chronicle_look(struct lp_chronicle *chronicle, uint32_t heap, uint64_t bytes) {
    struct lp_floors *floors = floors_of(chronicle, heap);
    if (!floors) return;
    if (bytes > floors->size) floors->rose = chronicle->moments.items[present(chronicle)].time;
    floors->size = bytes;
}

size_t lp_moment_from(const struct lp_chronicle *chronicle, uint64_t time) {
    size_t at = 0;
    while (at < present(chronicle) && chronicle->moments.items[at].time < time) at++;
    return at;
}

void lp_chronicle_free(struct lp_chronicle *chronicle) {
    LP_EACH (line, chronicle->lines) free(*line);
    LP_EACH (heap, chronicle->heaps) free(*heap);
    free(chronicle->whole);
    free(chronicle->lines.items);
    free(chronicle->heaps.items);
    free(chronicle->moments.items);
    lp_map_free(&chronicle->line_index);
    lp_map_free(&chronicle->heap_index);
}
