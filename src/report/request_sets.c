#include "src/report/request_sets.h"

#include "src/wire/mix.h"

#define BRIEF 16 /* times shorter than the least that is slow */
#define MOST_BINS 2048

static uint64_t length_of(const struct lp_request *request) {
    return request->end - request->begin;
}

/* Eight to each power of two. */
static uint64_t class_of(uint64_t ns) {
    unsigned shift = ns >> 4 ? 60 - (unsigned)__builtin_clzll(ns) : 0;
    return 8 * (uint64_t)shift + (ns >> shift);
}

static void copy_request(struct lp_request *to, const struct lp_request *from) {
    struct lp_spending room = to->spending;
    *to = *from;
    to->spending = room;
    lp_spending_clear(&to->spending);
    lp_spending_merge(&to->spending, &from->spending);
}

static inline void offer(struct lp_request_set *set, const struct lp_request *request) {
    size_t at = set->slowest.count;
    if (at == LP_SLOWEST && length_of(request) <= length_of(&set->slowest.items[--at])) return;
    copy_request(LP_AT(set->slowest, at), request);
    for (struct lp_request *all = set->slowest.items;
         at && length_of(&all[at]) > length_of(&all[at - 1]); at--) {
        struct lp_request shorter = all[at - 1];
        all[at - 1] = all[at];
        all[at] = shorter;
    }
}

static uint64_t key_of(const struct lp_request_bin *bin) {
    uint64_t kind = 4 * class_of(bin->judged_ns / bin->count) + 2 * (uint64_t)bin->is_first;
    return lp_mix(lp_mix(bin->cause, 0), kind + bin->may_be_several);
}

static void add_to_bin(struct lp_request_set *set, struct lp_request_bin more) {
    if (set->bins.count >= MOST_BINS && !lp_map_get(&set->bin_index, key_of(&more))) more.cause = 0;
    uint32_t number = lp_map_get(&set->bin_index, key_of(&more));
    if (!number) {
        *LP_APPEND(set->bins) =
            (struct lp_request_bin){more.cause, more.is_first, more.may_be_several};
        lp_map_put(&set->bin_index, key_of(&more), number = (uint32_t)set->bins.count);
    }
    struct lp_request_bin *bin = &set->bins.items[number - 1];
    bin->episodes += more.episodes - (more.count == 1 && more.worst.begin < bin->last_end);
    bin->count += more.count;
    bin->judged_ns += more.judged_ns;
    bin->length_ns += more.length_ns;
    bin->cause_ns += more.cause_ns;
    bin->cause_count += more.cause_count;
    bin->last_end = LP_MAX(bin->last_end, more.last_end);
    bin->last_rank = LP_MAX(bin->last_rank, more.last_rank);
    if (bin->cause && more.worst.judged_ns > bin->worst.judged_ns)
        copy_request(&bin->worst, &more.worst);
}

static void sort_into_bin(struct lp_request_set *set, struct lp_lens *lens,
                          const struct lp_request *request, struct lp_request_facts facts) {
    struct lp_request_bin one = {.count = 1,
                                 .judged_ns = request->judged_ns,
                                 .length_ns = length_of(request),
                                 .episodes = 1,
                                 .last_end = request->end,
                                 .last_rank = request->rank,
                                 .worst = *request};
    struct lp_spent cause = {0};
    if (facts.blame != LP_BLAME_NOTHING && request->judged_ns >= facts.least_slow)
        cause = lp_largest_cause(&request->spending, lens);
    bool is_running = cause.kind != LP_PART_SUSPENDED && cause.kind != LP_PART_RUNNABLE;
    if (cause.ns && facts.blame & (is_running ? LP_BLAME_RUNNING : LP_BLAME_SUSPENSIONS)) {
        one.cause = lp_cause_key(lens, &cause);
        one.cause_ns = cause.ns;
        one.cause_count = cause.count;
        one.is_first = facts.is_first;
        one.may_be_several = !(facts.blame & LP_BLAME_REPEATS);
    }
    add_to_bin(set, one);
}

void lp_request_set_add(struct lp_request_set *set, struct lp_lens *lens,
                        struct lp_request *request, struct lp_request_facts facts) {
    uint64_t length = length_of(request), excused = request->spending.doubt_ns;
    LP_EACH (spent, request->spending) {
        if (lp_is_excused(spent)) excused += spent->ns;
        if (spent->kind != LP_PART_CPU) lp_spending_add(&set->spending, *spent);
    }
    request->judged_ns = length - LP_MIN(excused, length);
    set->spending.cpu_ns += request->spending.cpu_ns;
    if (!set->latency.count) set->first_rank = request->rank;
    set->last_rank = request->rank;
    set->firsts += facts.is_first;
    lp_latency_add(&set->latency, length, request->end);
    offer(set, request);
    if (request->judged_ns > facts.least_slow / BRIEF) {
        sort_into_bin(set, lens, request, facts);
    } else {
        set->brief++;
        set->brief_ns += request->judged_ns;
    }
}

void lp_request_set_merge(struct lp_request_set *into, const struct lp_request_set *from) {
    if (!into->latency.count || from->first_rank < into->first_rank)
        into->first_rank = from->first_rank;
    into->last_rank = LP_MAX(into->last_rank, from->last_rank);
    into->firsts += from->firsts;
    into->brief += from->brief;
    into->brief_ns += from->brief_ns;
    lp_latency_merge(&into->latency, &from->latency);
    lp_spending_merge(&into->spending, &from->spending);
    LP_EACH (bin, from->bins) add_to_bin(into, *bin);
    LP_EACH (request, from->slowest) offer(into, request);
}

static int longest_bin_first(const void *left, const void *right) {
    const struct lp_request_bin *a = left, *b = right;
    int order = LP_DESCENDING(a->judged_ns / a->count, b->judged_ns / b->count);
    return order ? order : LP_DESCENDING(a->last_rank, b->last_rank);
}

static int longest_first(const void *a, const void *b) {
    return LP_DESCENDING(length_of(a), length_of(b));
}

static bool is_kept(const struct lp_request_set *set, const struct lp_request *request) {
    LP_EACH (kept, set->slowest)
        if (kept->rank == request->rank) return true;
    return false;
}

void lp_request_set_close(struct lp_request_set *set) {
    struct lp_map causes = {0};
    LP_SORT(set->bins, longest_bin_first);
    lp_map_free(&set->bin_index);
    LP_EACH (bin, set->bins) {
        uint64_t key = 2 * bin->cause + bin->is_first;
        if (!bin->cause || lp_map_get(&causes, key) || set->slowest.count == LP_MOST_KEPT) continue;
        lp_map_put(&causes, key, 1);
        if (!is_kept(set, &bin->worst)) copy_request(LP_APPEND(set->slowest), &bin->worst);
    }
    LP_SORT(set->slowest, longest_first);
    lp_map_free(&causes);
}

uint64_t lp_judged_percentile(const struct lp_request_set *set, unsigned percent) {
    uint64_t longer = set->latency.count * (100 - percent) / 100, seen = 0;
    LP_EACH (bin, set->bins)
        if ((seen += bin->count) > longer) return bin->judged_ns / bin->count;
    return set->brief_ns / LP_MAX(set->brief, 1);
}

void lp_request_set_free(struct lp_request_set *set) {
    LP_EACH (bin, set->bins) lp_spending_free(&bin->worst.spending);
    LP_EACH (request, set->slowest) lp_spending_free(&request->spending);
    free(set->bins.items);
    free(set->slowest.items);
    lp_map_free(&set->bin_index);
    lp_spending_free(&set->spending);
    lp_latency_free(&set->latency);
    *set = (struct lp_request_set){0};
}
