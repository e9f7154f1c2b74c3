#include "src/report/slow.h"

#include "src/wire/mix.h"

#define LEAST_REQUESTS 20
#define MOST_PERCENT 15 /* of a task's requests; a cause of more is its usual way */
#define WARM_UP 10      /* one part in so many of a task's requests */
#define ALONE 5         /* times the least that is slow, for one request to be a finding */
#define LEAST_EPISODES 3
#define TAIL 500 /* one request in so many; fewer leave even the 99th percentile far behind */

/* The wider the spread of the middle half, the further off a slow request must be. */
static uint64_t least_slow_of(const struct lp_request_set *set, uint64_t least_extra) {
    uint64_t median = lp_judged_percentile(set, 50);
    double upper = (double)lp_judged_percentile(set, 75);
    double spread = upper / ((double)lp_judged_percentile(set, 25) + 1);
    double fence = upper * LP_MIN(LP_MAX(spread * spread, 2), 10);
    uint64_t least = LP_MAX(3 * median, median + least_extra);
    return LP_MAX(least, (uint64_t)LP_MIN(fence, 0x1p63));
}

/* The slow requests with one cause. */
struct cases {
    uint64_t count, length_ns, cause_ns, cause_count, episodes, last_rank;
    bool may_be_several;
    const struct lp_request *worst;
};

/* The first requests are warm-up, unless most began at once. */
static bool is_slow(const struct lp_request_set *set, const struct lp_request_bin *bin,
                    uint64_t least) {
    return bin->cause && bin->judged_ns / bin->count >= least &&
           (!bin->is_first || 2 * set->firsts >= set->latency.count);
}

static struct cases cases_of(const struct lp_request_set *set, uint64_t cause, uint64_t least) {
    struct cases cases = {0};
    uint64_t last_end = 0;
    LP_EACH (bin, set->bins) {
        if (bin->cause != cause || !is_slow(set, bin, least)) continue;
        if (!cases.worst) cases.worst = &bin->worst;
        bool is_same_episode = bin->worst.begin < last_end && bin->worst.end > cases.worst->begin;
        last_end = LP_MAX(last_end, cases.worst->end);
        cases.episodes += bin->episodes - (is_same_episode && bin->episodes);
        cases.count += bin->count;
        cases.length_ns += bin->length_ns;
        cases.cause_ns += bin->cause_ns;
        cases.cause_count += bin->cause_count;
        cases.last_rank = LP_MAX(cases.last_rank, bin->last_rank);
        cases.may_be_several |= bin->may_be_several;
    }
    return cases;
}

static bool stands_out(const struct lp_request_set *set, struct cases cases, uint64_t least_extra) {
    uint64_t all = set->latency.count;
    if (100 * cases.count > MOST_PERCENT * all ||
        WARM_UP * (cases.last_rank - set->first_rank) <= set->last_rank - set->first_rank)
        return false;
    return cases.worst->judged_ns >= lp_judged_percentile(set, 50) + ALONE * least_extra ||
           (cases.episodes >= LEAST_EPISODES && TAIL * cases.count >= all);
}

/* More waits of the usual length, at a place that most pass, are what several requests in one trip
 * look like. */
static bool only_repeats(struct cases cases, struct lp_spent others, uint64_t other_count) {
    return cases.may_be_several && cases.cause_count && 2 * (uint64_t)others.count >= other_count &&
           cases.cause_ns / cases.cause_count < 3 * (others.ns / LP_MAX(others.count, 1));
}

/* Such a request waits for news, which comes when it comes. */
static bool is_long_poll(struct lp_lens *lens, uint32_t task, struct lp_spent cause) {
    static const char *const words[] = {"long_poll", "longpoll", "subscri", "watch", NULL};
    static const char *const task_words[] = {"poll", NULL};
    if (cause.kind != LP_PART_SUSPENDED) return false;
    for (uint32_t at = cause.stack; at; at = lp_frame_of(lens->names, at)->caller) {
        uint32_t function = lp_frame_of(lens->names, at)->function;
        const char *name = lp_function_name(lens->names, function);
        if (lp_is_users(lens, function) &&
            (lp_has_word(name, words) || (function == task && lp_has_word(name, task_words))))
            return true;
    }
    return false;
}

static struct lp_finding finding_of(struct lp_requests *requests, const struct lp_handler *handler,
                                    struct cases cases, struct lp_spent cause) {
    const struct lp_request *worst = cases.worst;
    struct lp_finding slow = {
        LP_FOUND_SLOW,
        lp_mix(lp_mix(handler->function, 0), lp_cause_key(requests->lens, &cause)),
        {cases.count, cases.length_ns, worst->end - worst->begin},
        cause.stack,
        worst->begin,
        worst->end,
        .parts = lp_spending_parts(&worst->spending, requests->lens, &requests->sites),
        .task = handler->function,
        .cause = cause.kind,
        .started = handler->set.latency.count,
        .usual_ns = lp_percentile(&handler->set.latency, 50)};
    if (cause.kind != LP_PART_WAIT) return slow;
    slow.call = lp_copy(cause.site ? requests->sites.all.items[cause.site].call : "");
    slow.target = lp_copy("");
    return slow;
}

static void judge_cause(struct lp_requests *requests, const struct lp_handler *handler,
                        struct cases cases, uint64_t key, struct lp_findings *findings) {
    const struct lp_request_set *set = &handler->set;
    uint64_t least_extra = lp_least_slow(requests);
    if (!cases.worst || !stands_out(set, cases, least_extra)) return;
    struct lp_spent cause = lp_spent_on(&cases.worst->spending, requests->lens, key);
    struct lp_spent others = lp_spent_on(&set->spending, requests->lens, key);
    uint64_t other_count = set->latency.count - cases.count;
    others.ns -= LP_MIN(cases.cause_ns, others.ns);
    others.count -= (uint32_t)LP_MIN(cases.cause_count, others.count);
    uint64_t theirs = cases.cause_ns / cases.count, usual = others.ns / other_count;
    if (theirs < 2 * usual + least_extra / 2 ||
        (cause.kind != LP_PART_RUNNABLE && only_repeats(cases, others, other_count)) ||
        is_long_poll(requests->lens, handler->function, cause))
        return;
    struct lp_finding slow = finding_of(requests, handler, cases, cause);
    slow.extra_ns = theirs - usual;
    lp_findings_add(findings, slow);
}

static void judge(struct lp_requests *requests, const struct lp_handler *handler,
                  struct lp_findings *findings) {
    const struct lp_request_set *set = &handler->set;
    uint64_t least = least_slow_of(set, lp_least_slow(requests));
    struct lp_map judged = {0};
    LP_EACH (bin, set->bins) {
        if (!is_slow(set, bin, least) || lp_map_get(&judged, bin->cause)) continue;
        lp_map_put(&judged, bin->cause, 1);
        judge_cause(requests, handler, cases_of(set, bin->cause, least), bin->cause, findings);
    }
    lp_map_free(&judged);
}

static uint32_t leader_of(struct lp_lens *lens, uint32_t stack) {
    return lp_frame_of(lens->names, lp_lead_frame(lens, stack))->function;
}

/* One that only tells what a stall cost. */
static bool echoes_stall(struct lp_lens *lens, const struct lp_findings *findings,
                         const struct lp_finding *slow) {
    if (slow->cause == LP_PART_SUSPENDED) return false;
    LP_EACH (stall, findings->list)
        if (lp_is_stall(stall) && (leader_of(lens, stall->stack) == leader_of(lens, slow->stack) ||
                                   (stall->begin < slow->end && stall->end > slow->begin)))
            return true;
    return false;
}

void lp_find_slow(struct lp_requests *requests, struct lp_findings *findings) {
    LP_EACH (handler, requests->handlers.list)
        if (handler->set.latency.count >= LEAST_REQUESTS) judge(requests, handler, findings);
    LP_EACH (finding, findings->list)
        if (finding->kind == LP_FOUND_SLOW)
            finding->is_echo = echoes_stall(requests->lens, findings, finding);
    lp_stuck_report(&requests->stuck, findings);
}
