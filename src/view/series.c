#include "src/view/series.h"

#define MAX_SAMPLES 400000
#define FIRST_GRAIN UINT64_C(4000000) /* nanoseconds */

static int in_order(const void *left, const void *right) {
    const struct lp_view_sample *a = left, *b = right;
    if (a->time != b->time) return LP_DESCENDING(b->time, a->time);
    if (a->stack != b->stack) return LP_DESCENDING(a->stack, b->stack);
    if (a->native != b->native) return LP_DESCENDING(a->native, b->native);
    if (a->is_estimate != b->is_estimate) return LP_DESCENDING(a->is_estimate, b->is_estimate);
    if (a->has_unsure_line != b->has_unsure_line) return a->has_unsure_line ? -1 : 1;
    return LP_DESCENDING(lp_pair(a->thread_row, a->coroutine_row),
                         lp_pair(b->thread_row, b->coroutine_row));
}

static void coarsen(struct lp_view_samples *samples) {
    struct lp_view_sample *all = samples->list.items;
    size_t kept = 0;
    samples->grain = samples->grain ? 2 * samples->grain : FIRST_GRAIN;
    LP_EACH (sample, samples->list)
        sample->time = all[0].time + (sample->time - all[0].time) / samples->grain * samples->grain;
    LP_SORT(samples->list, in_order);
    LP_EACH (sample, samples->list)
        if (kept && in_order(sample, &all[kept - 1]) == 0) {
            all[kept - 1].weight += sample->weight;
            all[kept - 1].count += sample->count;
        } else {
            all[kept++] = *sample;
        }
    samples->list.count = kept;
}

void lp_view_samples_add(struct lp_view_samples *samples, struct lp_view_sample sample) {
    sample.count = 1;
    *LP_APPEND(samples->list) = sample;
    if (samples->list.count < LP_MAX(samples->room, MAX_SAMPLES)) return;
    do coarsen(samples);
    while (samples->list.count > MAX_SAMPLES * 3 / 4 &&
           samples->grain <= sample.time - samples->list.items[0].time);
    samples->room = samples->list.count * 4 / 3; /* in case they are all different */
}

void lp_view_samples_put(const struct lp_view_samples *samples, struct lp_bytes *part) {
    uint64_t time = 0;
    LP_EACH (sample, samples->list) {
        LP_PUT_NUMBERS(part, sample->time - time, sample->thread_row, sample->coroutine_row,
                       sample->stack, sample->weight);
        time = sample->time;
    }
}

void lp_view_samples_finish(struct lp_view_samples *samples, struct lp_sheet *sheet) {
    lp_view_samples_put(samples, &sheet->parts[LP_PART_SAMPLES]);
    LP_EACH (sample, samples->list) {
        lp_put_number(&sheet->parts[LP_PART_SAMPLE_NOTES],
                      2 * (uint64_t)sample->count + sample->has_unsure_line);
        lp_put_number(&sheet->parts[LP_PART_NATIVES],
                      (sample->native == sample->stack ? 0 : 2 * sample->native) +
                          sample->is_estimate);
    }
    for (size_t stack = 0; stack < samples->unsampled.count; stack++)
        if (samples->unsampled.items[stack])
            LP_PUT_NUMBERS(&sheet->parts[LP_PART_UNSAMPLED], stack,
                           samples->unsampled.items[stack]);
    free(samples->unsampled.items);
    lp_json_integer(sheet->facts, "sampleGrain", samples->grain);
    free(samples->list.items);
}

void lp_counter_track_set(struct lp_counter_track *track, struct lp_window window, uint64_t time,
                          uint64_t value) {
    double share = (double)(time - window.begin) / (double)LP_MAX(window.end - window.begin, 1);
    size_t slot = LP_MIN((size_t)(share * LP_TRACK_SLOTS), LP_TRACK_SLOTS - 1);
    if (!track->unknown) track->unknown = slot + 1;
    while (track->slot < slot) track->highest[++track->slot] = track->value;
    track->highest[slot] = LP_MAX(track->highest[slot], value);
    track->value = value;
}

void lp_counter_track_backfill(struct lp_counter_track *track, uint64_t value) {
    for (size_t slot = 0; slot < track->unknown; slot++)
        track->highest[slot] = LP_MAX(track->highest[slot], value);
}

void lp_counter_track_finish(struct lp_counter_track *track, struct lp_window window,
                             cJSON *tracks) {
    cJSON *item = lp_json_add(tracks, NULL, cJSON_CreateObject());
    lp_counter_track_set(track, window, window.end, track->value);
    lp_json_text(item, "name", track->name);
    lp_json_text(item, "unit", track->unit);
    cJSON *values = lp_json_add(item, "values", cJSON_CreateArray());
    for (size_t slot = 0; slot < LP_TRACK_SLOTS; slot++)
        lp_json_integer(values, NULL, track->highest[slot]);
}
