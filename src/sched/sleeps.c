#include "src/sched/sleeps.h"

#include "src/base/alloc.h"

#define LONGEST_COPY 200000 /* nanoseconds, that a call which moves data is taken to compute */
#define SEND_COST 20000     /* nanoseconds, that a small send computes at most */
#define SELDOM 8            /* calls of a site that stay awake, for each that sleeps */
#define ROUNDS 4

static uint64_t length_of(const struct lp_slow_call *call) {
    return call->end - call->begin;
}

bool lp_take_preemption(const struct lp_slow_call *call, struct lp_sleep_counts *counts) {
    if (!call->sends || !counts->preemptions || length_of(call) <= SEND_COST ||
        length_of(call) > counts->delay_ns + SEND_COST)
        return false;
    counts->preemptions--;
    counts->delay_ns -= LP_MIN(length_of(call), counts->delay_ns);
    return true;
}

bool lp_claims_sleep(const struct lp_sleep_habits *habits, const struct lp_slow_call *call,
                     struct lp_sleep_counts *counts) {
    const struct lp_sleep_habit *habit = &habits->all[call->site % LP_SLEEP_HABITS];
    if (lp_take_preemption(call, counts)) return false;
    bool seldom_sleeps = habit->site == call->site && habit->awake > SELDOM * habit->slept;
    return !seldom_sleeps || length_of(call) > counts->delay_ns + LONGEST_COPY;
}

static struct lp_sleep_habit *habit_of(struct lp_sleep_habits *habits, uint32_t site) {
    struct lp_sleep_habit *habit = &habits->all[site % LP_SLEEP_HABITS];
    if (habit->site != site) *habit = (struct lp_sleep_habit){site};
    return habit;
}

static void learn(struct lp_sleep_habit *habit, bool slept) {
    if (++*(slept ? &habit->slept : &habit->awake) < UINT16_MAX) return;
    habit->slept /= 2;
    habit->awake /= 2;
}

/* It goes by the kind of call, by what its site has done before, and by its length. After a
 * preemption, a send did not sleep if it took just as long as the wait for a CPU, and hardly if it
 * took less. A read or a write that is far longer than all the sleep can have been is doubtful. */
static uint64_t likelihood(struct lp_sleep_habit habit, const struct lp_slow_call *call,
                           struct lp_sleep_counts counts) {
    uint64_t asleep_ns = counts.missing_ns - LP_MIN(counts.delay_ns, counts.missing_ns);
    uint64_t length = length_of(call), weight = LP_MIN(length, LONGEST_COPY) + length / 1024;
    if (call->sends && counts.preemptions && length <= counts.delay_ns + SEND_COST)
        return length < counts.delay_ns;
    if (call->kind == LP_KIND_IO && counts.preemptions && length > 2 * asleep_ns + LONGEST_COPY)
        weight /= 4;
    weight <<= call->kind == LP_KIND_SLEEP ? 16 : call->kind == LP_KIND_IO ? 8 : 12;
    return weight / (habit.awake + 1u) * LP_MIN(habit.slept + 1u, habit.awake + 16u) + 1;
}

static int likeliest_first(const void *a, const void *b) {
    return LP_DESCENDING((*(struct lp_slow_call *const *)a)->asleep_ns,
                         (*(struct lp_slow_call *const *)b)->asleep_ns);
}

/* Leaves the verdicts of the likeliest calls above 0. */
static void choose(struct lp_sleep_habits *habits, struct lp_slow_call *calls, size_t count,
                   struct lp_sleep_counts counts) {
    for (size_t i = 0; i < count; i++)
        calls[i].asleep_ns = likelihood(*habit_of(habits, calls[i].site), &calls[i], counts);
    if (counts.sleeps >= count) return;
    struct lp_slow_call **ranked = lp_alloc(count * sizeof(struct lp_slow_call *));
    for (size_t i = 0; i < count; i++) ranked[i] = &calls[i];
    qsort(ranked, count, sizeof(struct lp_slow_call *), likeliest_first);
    for (size_t i = counts.sleeps; i < count; i++) ranked[i]->asleep_ns = 0;
    free(ranked);
}

/* Each call computes for the same time before it sleeps: as long as makes the total right. */
size_t lp_share_sleep(struct lp_sleep_habits *habits, struct lp_slow_call *calls, size_t count,
                      struct lp_sleep_counts counts) {
    uint64_t awake_ns = 0;
    choose(habits, calls, count, counts);
    for (size_t i = 0; i < count; i++) learn(habit_of(habits, calls[i].site), calls[i].asleep_ns);
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t total = 0, can_give = 0;
        for (struct lp_slow_call *call = calls; call < calls + count; call++) {
            if (!call->asleep_ns) continue;
            uint64_t least = length_of(call) / 8 + 1;
            call->asleep_ns = LP_MAX(length_of(call) - LP_MIN(awake_ns, length_of(call)), least);
            total += call->asleep_ns;
            can_give += call->asleep_ns > least;
        }
        if (total <= counts.missing_ns || !can_give) break;
        awake_ns += (total - counts.missing_ns + can_give - 1) / can_give;
    }
    size_t slept = 0;
    for (size_t i = 0; i < count; i++) slept += calls[i].asleep_ns != 0;
    return slept;
}

void lp_guess_sleep(struct lp_slow_call *calls, size_t count) {
    for (struct lp_slow_call *call = calls; call < calls + count; call++)
        call->asleep_ns =
            call->kind != LP_KIND_IO || length_of(call) > LONGEST_COPY ? length_of(call) : 0;
}
