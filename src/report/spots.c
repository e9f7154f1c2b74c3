#include "src/report/spots.h"

#include <string.h>

uint64_t lp_spot_key(const struct lp_names *names, enum lp_grouping by, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(names, stack);
    uint32_t file = lp_function_of(names, frame->function)->file;
    if (by == LP_BY_FILE && file) return lp_pair(0, file);
    return lp_pair(frame->function + 1, by == LP_BY_LINE ? (uint32_t)frame->line : 0);
}

char *lp_spot_label(const struct lp_names *names, enum lp_grouping by, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(names, stack);
    const struct lp_function *function = lp_function_of(names, frame->function);
    if (by == LP_BY_FILE && function->origin == LP_FROM_CHUNK)
        return lp_place_label(names, frame->function, 0);
    if (by == LP_BY_FILE && function->file) return lp_copy(lp_text_of(names, function->file));
    if (by != LP_BY_LINE || !lp_is_lua(function))
        return lp_function_row_label(names, frame->function);
    if (frame->line > 0) return lp_frame_label(names, stack);
    char *file = lp_place_label(names, frame->function, 0);
    char *label = lp_format("%s %s:?", lp_function_name(names, frame->function), file);
    free(file);
    return label;
}

const char *lp_frame_source(const struct lp_names *names, uint32_t stack) {
    const struct lp_frame *frame = lp_frame_of(names, stack);
    const struct lp_function *function = lp_function_of(names, frame->function);
    const char *text = lp_line_of(names, lp_source_of(function), (uint32_t)frame->line);
    return text && lp_is_lua(function) ? text + strspn(text, " \t") : "";
}

const char *lp_doubt_text(struct lp_lens *lens, uint32_t stack, bool is_estimate) {
    bool leads = stack && lp_lead_frame(lens, stack) == lp_doubtful_frame(lens->names, stack);
    return is_estimate && leads ? " (estimated)" : "";
}

static bool is_in_lua(const struct lp_names *names, uint32_t stack) {
    return lp_is_lua(lp_function_of(names, lp_frame_of(names, stack)->function));
}

uint32_t lp_stack_from(struct lp_angle angle, const struct lp_profile_entry *entry) {
    if (!angle.is_users) return entry->stacks[angle.detail];
    uint32_t lead = lp_lead_frame(angle.lens, entry->stacks[angle.detail]);
    return is_in_lua(angle.profile->names, lead) ? lead : 0;
}

struct ranker {
    struct lp_angle angle;
    struct lp_spots spots;
    struct lp_map index, cause_index;               /* to a place in `spots` or `causes`, plus 1 */
    LP_ARRAY(const struct lp_profile_entry *) last; /* by spot: the last in its total */
    LP_ARRAY(struct lp_amount) causes;              /* of each spot with each cause */
};

static size_t place_of(struct ranker *ranker, uint32_t stack) {
    uint64_t key = lp_spot_key(ranker->angle.profile->names, ranker->angle.by, stack);
    if (!lp_map_get(&ranker->index, key)) {
        LP_APPEND(ranker->spots)->stack = stack;
        lp_map_put(&ranker->index, key, (uint32_t)ranker->spots.count);
    }
    return lp_map_get(&ranker->index, key) - 1;
}

static void add_cause(struct ranker *ranker, const struct lp_profile_entry *entry, uint32_t stack) {
    const struct lp_names *names = ranker->angle.profile->names;
    uint32_t cause = lp_lead_frame(ranker->angle.lens, stack);
    bool is_caller = cause != stack;
    if (!is_caller) cause = entry->stacks[LP_MAX(ranker->angle.detail, LP_NATIVE_FRAMES)];
    if (lp_frame_of(names, cause)->function == lp_frame_of(names, stack)->function) return;
    size_t place = place_of(ranker, stack);
    uint64_t key = lp_mix(lp_mix(place, 0), lp_spot_key(names, LP_BY_LINE, cause));
    if (!lp_map_get(&ranker->cause_index, key)) {
        LP_APPEND(ranker->causes)->all = 0;
        lp_map_put(&ranker->cause_index, key, (uint32_t)ranker->causes.count);
    }
    struct lp_amount *sum = &ranker->causes.items[lp_map_get(&ranker->cause_index, key) - 1];
    struct lp_spot_total *spot = &ranker->spots.items[place];
    lp_amount_add(sum,
                  lp_amount_at(LP_BY_LINE, entry->cost, cause == lp_doubtful_frame(names, stack)));
    if (sum->all <= spot->cause_amount.all) return;
    spot->cause = cause;
    spot->cause_amount = *sum;
    spot->cause_is_caller = is_caller;
}

static void add_entry(struct ranker *ranker, const struct lp_profile_entry *entry) {
    const struct lp_names *names = ranker->angle.profile->names;
    uint32_t stack = lp_stack_from(ranker->angle, entry);
    uint32_t doubtful = lp_doubtful_frame(names, entry->stacks[ranker->angle.detail]);
    for (uint32_t at = stack; at; at = lp_frame_of(names, at)->caller) {
        size_t place = place_of(ranker, at);
        struct lp_spot_total *spot = &ranker->spots.items[place];
        struct lp_amount amount = lp_amount_at(ranker->angle.by, entry->cost, at == doubtful);
        if (at == stack) {
            lp_amount_add(&spot->self, amount);
            spot->calls += entry->cost.calls;
        }
        if (*LP_AT(ranker->last, place) != entry) lp_amount_add(&spot->total, amount);
        ranker->last.items[place] = entry;
    }
    if (stack && ranker->angle.lens && !ranker->angle.is_users) add_cause(ranker, entry, stack);
}

static int by_own_cost(const void *left, const void *right) {
    const struct lp_spot_total *a = left, *b = right;
    if (a->self.all != b->self.all) return LP_DESCENDING(a->self.all, b->self.all);
    if (a->total.all != b->total.all) return LP_DESCENDING(a->total.all, b->total.all);
    return a->calls != b->calls ? LP_DESCENDING(a->calls, b->calls)
                                : LP_DESCENDING(a->stack, b->stack);
}

struct lp_spots lp_rank_spots(struct lp_angle angle) {
    struct ranker ranker = {angle};
    LP_EACH (entry, angle.profile->entries) add_entry(&ranker, entry);
    LP_SORT(ranker.spots, by_own_cost);
    lp_map_free(&ranker.index);
    lp_map_free(&ranker.cause_index);
    free(ranker.last.items);
    free(ranker.causes.items);
    return ranker.spots;
}
