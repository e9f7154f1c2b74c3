#include "src/sched/ledger.h"

#include <string.h>

/* In nanoseconds. The kernel charges a thread for waking its CPU, which is slow in a virtual
 * machine. A switch gets more than the usual as credit piles up. */
#define USUAL_SWITCH 5000
#define DEAREST_SWITCH 100000
#define CREDIT_SHARES 16

static void report(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu) {
    ledger->floor = LP_MAX(ledger->floor, time);
    ledger->change(ledger, ledger->floor, cpu);
}

static void report_sleeps(struct lp_ledger *ledger, uint64_t until) {
    for (; ledger->told < ledger->judged; ledger->told++) {
        const struct lp_slow_call *call = &ledger->calls.items[ledger->told];
        if (call->end > until) return;
        if (!call->asleep_ns) continue;
        report(ledger, call->end - call->asleep_ns,
               call->was_preempted ? LP_CPU_PREEMPTED : LP_CPU_ASLEEP);
        report(ledger, call->end, LP_CPU_RUNNING);
    }
}

static void change(struct lp_ledger *ledger, uint64_t time, enum lp_cpu cpu) {
    report_sleeps(ledger, time);
    report(ledger, time, cpu);
}

static uint64_t length_of(struct lp_gap gap) {
    return gap.end > gap.begin ? gap.end - gap.begin : 0;
}

static uint64_t before(uint64_t time, uint64_t amount) {
    return time > amount ? time - amount : 0;
}

static uint64_t positive(int64_t amount) {
    return amount > 0 ? (uint64_t)amount : 0;
}

/* Counts the time up to `time` as the thread's present state has it. */
static void advance(struct lp_ledger *ledger, uint64_t time) {
    if (time <= ledger->checked) return;
    if (!ledger->asleep) ledger->cpu_ns += (int64_t)(time - ledger->checked);
    ledger->checked = time;
}

static void wake(struct lp_ledger *ledger, uint64_t time) {
    change(ledger, time, LP_CPU_RUNNING);
    ledger->asleep = ledger->knows_delay = false;
    ledger->checked = ledger->active = ledger->floor;
    ledger->gap_count = 0;
}

void lp_ledger_start(struct lp_ledger *ledger, uint64_t time, uint64_t cpu_ns) {
    ledger->active = ledger->checked = ledger->floor = time;
    ledger->cpu_ns = (int64_t)cpu_ns;
}

/* A gap that a reading has passed over is the last to be charged, and so the first to go. */
static uint64_t worth(const struct lp_ledger *ledger, struct lp_gap gap) {
    return gap.end > ledger->checked ? length_of(gap) : 0;
}

static void keep_gap(struct lp_ledger *ledger, struct lp_gap gap) {
    struct lp_gap *least = ledger->gaps;
    if (ledger->gap_count < LP_LEDGER_GAPS) {
        ledger->gaps[ledger->gap_count++] = gap;
        return;
    }
    for (size_t i = 1; i < LP_LEDGER_GAPS; i++)
        if (worth(ledger, ledger->gaps[i]) < worth(ledger, *least)) least = &ledger->gaps[i];
    if (length_of(gap) > worth(ledger, *least)) *least = gap;
}

void lp_ledger_note_gap(struct lp_ledger *ledger, uint64_t time) {
    if (ledger->asleep)
        wake(ledger, time);
    else
        keep_gap(ledger, (struct lp_gap){ledger->active, time});
}

static int longest_first(const void *a, const void *b) {
    return LP_DESCENDING(length_of(*(const struct lp_gap *)a),
                         length_of(*(const struct lp_gap *)b));
}

static int earliest_first(const void *a, const void *b) {
    return LP_DESCENDING(((const struct lp_gap *)b)->begin, ((const struct lp_gap *)a)->begin);
}

/* Lists what is left of the gaps that end after `since`, longest first, with the one still open at
 * `now`. Forgets those that can no longer change. */
static size_t list_gaps(struct lp_ledger *ledger, uint64_t since, uint64_t now,
                        struct lp_gap out[LP_LEDGER_GAPS + 1]) {
    size_t count = 0, kept = 0;
    for (size_t i = 0; i < ledger->gap_count; i++) {
        struct lp_gap gap = {LP_MAX(ledger->gaps[i].begin, ledger->floor), ledger->gaps[i].end};
        if (!length_of(gap)) continue;
        ledger->gaps[kept++] = gap;
        gap.end = LP_MIN(gap.end, now);
        if (gap.end > since && length_of(gap)) out[count++] = gap;
    }
    ledger->gap_count = kept;
    out[count++] = (struct lp_gap){LP_MAX(ledger->active, ledger->floor), now};
    qsort(out, count, sizeof *out, longest_first);
    return count;
}

static uint64_t length_before(struct lp_gap gap, uint64_t time) {
    return length_of((struct lp_gap){gap.begin, LP_MIN(gap.end, time)});
}

/* The kernel's figures hold nothing after `known`, so that part of a gap does not count towards its
 * rank. A gap may be long only because the thread is preempted again at this very moment. */
static void rank_gaps(struct lp_gap *gaps, size_t count, uint64_t known) {
    for (size_t next = 1; next < count; next++) {
        struct lp_gap gap = gaps[next];
        size_t at = next;
        for (; at && length_before(gaps[at - 1], known) < length_before(gap, known); at--)
            gaps[at] = gaps[at - 1];
        gaps[at] = gap;
    }
}

/* Takes `amount` out of the gaps. The lost time ended after `since`, and goes as early as that
 * allows, to leave room for the next. It goes earlier by `doubt`, which may yet prove lost too. */
static void charge(struct lp_ledger *ledger, uint64_t amount, uint64_t doubt, enum lp_cpu cpu,
                   uint64_t since, uint64_t now) {
    struct lp_gap gaps[LP_LEDGER_GAPS + 1];
    if (amount <= LP_LEDGER_NOISE) return;
    size_t count = list_gaps(ledger, since, now, gaps), used = 0;
    rank_gaps(gaps, count, before(now, doubt));
    for (; amount && used < count && length_of(gaps[used]); used++) {
        uint64_t part = LP_MIN(amount, length_of(gaps[used]));
        uint64_t begin =
            LP_MAX(gaps[used].begin, before(LP_MIN(since, gaps[used].end), part + doubt));
        gaps[used] = (struct lp_gap){begin, begin + part};
        amount -= part;
    }
    qsort(gaps, used, sizeof *gaps, earliest_first);
    for (size_t i = 0; i < used; i++) {
        change(ledger, gaps[i].begin, cpu);
        change(ledger, gaps[i].end, LP_CPU_RUNNING);
        ledger->cpu_ns -= (int64_t)length_of(gaps[i]);
    }
}

/* After an exact reading, a difference that could not be placed is dropped: carried on, it would
 * be charged to something else. */
static void forgive(struct lp_ledger *ledger, uint64_t cpu_ns) {
    int64_t difference = ledger->cpu_ns - (int64_t)cpu_ns;
    ledger->doubt = 0;
    if (difference > LP_LEDGER_NOISE || difference < -LP_LEDGER_NOISE)
        ledger->cpu_ns = (int64_t)cpu_ns;
}

static int64_t shortfall(const struct lp_ledger *ledger, uint64_t cpu_ns) {
    return ledger->cpu_ns - (int64_t)cpu_ns;
}

/* Ends a sleep early enough to account for the CPU time used by `time`. */
static void wake_to_match(struct lp_ledger *ledger, uint64_t time, uint64_t cpu_ns) {
    wake(ledger, before(time, positive(-shortfall(ledger, cpu_ns))));
    advance(ledger, time);
}

/* Calls */

void lp_ledger_call(struct lp_ledger *ledger, struct lp_slow_call call) {
    if (ledger->asleep && call.begin <= ledger->floor) { /* readings have found it asleep */
        wake(ledger, call.end);
        ledger->slices++;
        ledger->sleeps++;
        return;
    }
    lp_ledger_activity(ledger, call.begin);
    call.begin = LP_MAX(call.begin, ledger->active);
    if (call.end <= call.begin) return;
    *LP_APPEND(ledger->calls) = call;
    ledger->active = call.end;
}

/* Counts the verdicts on the first calls, and returns the end of the last sleep, or 0. */
static uint64_t accept_verdicts(struct lp_ledger *ledger, size_t count) {
    uint64_t woke = 0;
    for (struct lp_slow_call *call = ledger->calls.items; count--; call++, ledger->judged++) {
        call->asleep_ns = LP_MIN(call->asleep_ns, before(call->end, ledger->floor));
        ledger->cpu_ns -= (int64_t)call->asleep_ns;
        if (call->asleep_ns)
            woke = call->end;
        else if (call->end - call->begin > LP_LEDGER_NOISE)
            keep_gap(ledger, (struct lp_gap){call->begin, call->end});
    }
    return woke;
}

static void drop_judged(struct lp_ledger *ledger) {
    report_sleeps(ledger, UINT64_MAX);
    ledger->calls.count -= ledger->judged;
    memmove(ledger->calls.items, ledger->calls.items + ledger->judged,
            ledger->calls.count * sizeof *ledger->calls.items);
    ledger->judged = ledger->told = 0;
}

void lp_ledger_guess(struct lp_ledger *ledger) {
    if (!ledger->calls.count) return;
    lp_guess_sleep(ledger->calls.items, ledger->calls.count);
    advance(ledger, ledger->calls.items[ledger->calls.count - 1].end);
    LP_EACH (call, ledger->calls) ledger->sleeps += call->asleep_ns != 0;
    ledger->knows_delay &= !accept_verdicts(ledger, ledger->calls.count);
    drop_judged(ledger);
}

/* Switches that no call explains lapse, unless calls that are not yet judged may explain them. */
static void note_counts(struct lp_ledger *ledger, struct lp_reading reading, size_t slept,
                        size_t later_calls) {
    ledger->sleeps = LP_MAX(ledger->sleeps + slept, before(reading.sleeps, later_calls));
    ledger->sleeps = LP_MIN(ledger->sleeps, reading.sleeps);
    ledger->slices = LP_MAX(ledger->slices + slept, before(reading.slices, later_calls));
    ledger->slices = LP_MIN(ledger->slices, reading.slices);
    ledger->preemptions = LP_MAX(ledger->preemptions, before(reading.preemptions, later_calls));
    ledger->preemptions = LP_MIN(ledger->preemptions, reading.preemptions);
    ledger->delay_ns = reading.delay_ns;
}

/* A thread shows as asleep a moment before it leaves its CPU and its figures are updated. */
static bool is_off_cpu(struct lp_reading reading) {
    return reading.asleep && reading.slices <= reading.sleeps + reading.preemptions;
}

/* The count takes in a sleep that is going on, and perhaps those of later calls. Only a call that
 * is long enough to have slept gets one that may be theirs. */
static uint64_t sleeps_for(const struct lp_ledger *ledger, struct lp_reading reading, size_t count,
                           size_t later_calls, struct lp_sleep_counts counts) {
    bool goes_on = is_off_cpu(reading) && later_calls;
    uint64_t sleeps = before(reading.sleeps, ledger->sleeps + goes_on), long_calls = 0;
    for (const struct lp_slow_call *call = ledger->calls.items; count--; call++)
        long_calls += call->end - call->begin > LP_LEDGER_NOISE &&
                      lp_claims_sleep(&ledger->habits, call, &counts);
    sleeps = LP_MAX(before(sleeps, later_calls - goes_on), LP_MIN(sleeps, long_calls));
    return LP_MIN(sleeps, before(reading.slices, ledger->slices));
}

/* Gives sends the preemptions that explain them, which would otherwise go to the longest gaps.
 * Returns the rest of the wait for a CPU. */
static uint64_t preempt_sends(struct lp_slow_call *calls, size_t count,
                              struct lp_sleep_counts counts) {
    for (struct lp_slow_call *call = calls; call < calls + count; call++) {
        uint64_t delay = counts.delay_ns;
        call->was_preempted = !call->asleep_ns && lp_take_preemption(call, &counts);
        if (call->was_preempted) call->asleep_ns = delay - counts.delay_ns;
    }
    return counts.delay_ns;
}

/* By the rise in its delay. After a sleep that rise may be all the wait to wake, unless the thread
 * has also come back from a preemption. Work in the slack then hides as much of that one, if it did
 * not more likely end in the slack than in the time `awake` before it. */
static uint64_t time_preempted(const struct lp_ledger *ledger, struct lp_reading reading,
                               struct lp_sleep_counts counts, size_t slept, uint64_t awake,
                               uint64_t slack) {
    bool is_back =
        counts.preemptions && reading.slices > ledger->slices + LP_MAX(slept, counts.sleeps);
    if (!ledger->knows_delay || (slept && !is_back)) return 0;
    uint64_t hidden = slept && before(slack, counts.delay_ns) <= awake ? slack : 0;
    return LP_MIN(counts.delay_ns, positive(shortfall(ledger, reading.cpu_ns) + (int64_t)hidden));
}

/* The account is made up to a horizon. The kernel brings a thread's CPU time up to date when it
 * switches, so the figure lags no further than the last sleep. It may also hold work after the
 * horizon, the `slack`. */
void lp_ledger_judge(struct lp_ledger *ledger, struct lp_reading reading, uint64_t next_call) {
    struct lp_slow_call *calls = ledger->calls.items;
    size_t count = 0;
    while (count < ledger->calls.count && calls[count].end <= reading.time) count++;
    if (!count) return;
    size_t later_calls = ledger->calls.count - count + (next_call && !reading.is_own);
    if (count < ledger->calls.count) next_call = calls[count].begin;
    bool is_exact = (reading.is_own || is_off_cpu(reading)) && next_call >= calls[count - 1].end &&
                    next_call <= reading.time;
    uint64_t horizon = is_exact ? next_call : calls[count - 1].end, previous = ledger->checked;
    uint64_t slack = is_exact ? 0 : reading.time - horizon;
    int64_t counted = ledger->cpu_ns;
    advance(ledger, horizon);
    struct lp_sleep_counts counts = {0, before(reading.preemptions, ledger->preemptions),
                                     positive(shortfall(ledger, reading.cpu_ns) + (int64_t)slack),
                                     before(reading.delay_ns, ledger->delay_ns)};
    counts.sleeps = sleeps_for(ledger, reading, count, later_calls, counts);
    size_t slept = lp_share_sleep(&ledger->habits, calls, count, counts);
    counts.delay_ns = preempt_sends(calls, count, counts);
    uint64_t woke = accept_verdicts(ledger, count), awake = positive(ledger->cpu_ns - counted);
    uint64_t lag = is_exact ? 0 : LP_MIN(ledger->staleness, horizon - woke);
    uint64_t missing = positive(shortfall(ledger, reading.cpu_ns));
    uint64_t amount =
        LP_MAX(before(missing, lag), time_preempted(ledger, reading, counts, slept, awake, slack));
    bool slept_elsewhere = counts.sleeps > slept && !counts.preemptions;
    charge(ledger, amount, before(missing, amount),
           slept_elsewhere ? LP_CPU_ASLEEP : LP_CPU_PREEMPTED, slept ? 0 : previous, horizon);
    drop_judged(ledger);
    note_counts(ledger, reading, slept, later_calls);
    int64_t most = (int64_t)(ledger->staleness + slack), figure = (int64_t)reading.cpu_ns;
    ledger->cpu_ns = LP_MAX(LP_MIN(ledger->cpu_ns, figure + most), figure - most);
    ledger->doubt = positive(shortfall(ledger, reading.cpu_ns));
    ledger->knows_delay = !later_calls;
}

/* Readings */

void lp_ledger_usage(struct lp_ledger *ledger, uint64_t time, struct lp_usage usage) {
    bool has_slept = usage.sleeps > ledger->sleeps + ledger->calls.count;
    enum lp_cpu cpu =
        has_slept && usage.preemptions <= ledger->preemptions ? LP_CPU_ASLEEP : LP_CPU_PREEMPTED;
    if (ledger->asleep) wake_to_match(ledger, time, usage.cpu_ns);
    lp_ledger_activity(ledger, time);
    lp_ledger_judge(ledger,
                    (struct lp_reading){time, usage.cpu_ns, ledger->delay_ns,
                                        ledger->slices + before(usage.sleeps, ledger->sleeps),
                                        .asleep = true, .is_own = true, .sleeps = usage.sleeps,
                                        .preemptions = usage.preemptions},
                    time);
    uint64_t previous = ledger->checked;
    advance(ledger, time);
    uint64_t missing = positive(shortfall(ledger, usage.cpu_ns));
    charge(ledger, LP_MIN(missing, ledger->doubt), 0, cpu, 0, ledger->checked);
    charge(ledger, positive(shortfall(ledger, usage.cpu_ns)), 0, cpu,
           ledger->doubt < missing ? previous : 0, ledger->checked);
    forgive(ledger, usage.cpu_ns);
}

/* A sleeping thread's figures are exact. What is not run-queue delay is this sleep. */
static void fall_asleep(struct lp_ledger *ledger, struct lp_reading reading, uint64_t delay) {
    uint64_t missing = positive(shortfall(ledger, reading.cpu_ns));
    uint64_t room = before(reading.time, LP_MAX(ledger->active, ledger->floor));
    uint64_t asleep = LP_MIN(reading.in_call ? missing : before(missing, delay), room);
    charge(ledger, missing - asleep, 0, LP_CPU_PREEMPTED, 0, reading.time - asleep);
    change(ledger, reading.time - asleep, LP_CPU_ASLEEP);
    ledger->cpu_ns -= (int64_t)asleep;
    ledger->asleep = true;
    forgive(ledger, reading.cpu_ns);
}

/* A figure that has changed since the last reading is no older than that. */
static uint64_t most_lag(const struct lp_ledger *ledger, struct lp_reading reading) {
    uint64_t lag = ledger->staleness + reading.took;
    return reading.cpu_ns == ledger->figure ? lag : LP_MIN(lag, reading.time - ledger->figure_at);
}

/* A running thread's CPU time lags, so the rise in its delay says how much to charge. More than
 * a lag can explain is a preemption still going on, time stolen by the host, or brief sleeps. */
static void keep_running(struct lp_ledger *ledger, struct lp_reading reading, uint64_t delay,
                         uint64_t previous) {
    uint64_t missing = positive(shortfall(ledger, reading.cpu_ns));
    uint64_t certain = before(missing, most_lag(ledger, reading));
    bool slept = certain > 2 * delay && reading.slices > ledger->slices + 1;
    uint64_t amount = LP_MAX(LP_MIN(delay, missing), certain);
    charge(ledger, amount, missing - amount, slept ? LP_CPU_ASLEEP : LP_CPU_PREEMPTED, previous,
           reading.time);
    ledger->doubt = positive(shortfall(ledger, reading.cpu_ns));
    ledger->knows_delay = true;
}

/* A sleep lasts until the thread has a CPU again, as it does with perf events. */
static bool has_run(const struct lp_ledger *ledger, struct lp_reading reading) {
    return (!reading.asleep && reading.slices != ledger->slices) ||
           shortfall(ledger, reading.cpu_ns) < -LP_LEDGER_NOISE;
}

void lp_ledger_reading(struct lp_ledger *ledger, struct lp_reading reading) {
    uint64_t previous = ledger->checked;
    uint64_t delay = ledger->knows_delay ? before(reading.delay_ns, ledger->delay_ns) : 0;
    if (reading.time < LP_MAX(ledger->active, ledger->checked) || ledger->calls.count) return;
    if (!ledger->asleep) {
        advance(ledger, reading.time);
        if (reading.asleep)
            fall_asleep(ledger, reading, delay);
        else
            keep_running(ledger, reading, delay, previous);
    } else if (has_run(ledger, reading)) {
        wake_to_match(ledger, reading.time, reading.cpu_ns);
        if (reading.asleep) fall_asleep(ledger, reading, 0);
    }
    ledger->delay_ns = reading.delay_ns;
    ledger->slices = reading.slices;
    ledger->figure = reading.cpu_ns;
    ledger->figure_at = reading.time - reading.took;
}

uint64_t lp_ledger_switch(struct lp_ledger *ledger, uint64_t time, bool runs) {
    uint64_t cost = LP_MIN(USUAL_SWITCH + ledger->credit / CREDIT_SHARES, DEAREST_SWITCH);
    uint64_t room = runs ? LP_MIN(before(time, ledger->floor) / 2, cost) : 0;
    uint64_t early = LP_MIN(ledger->credit, room);
    ledger->credit -= early;
    advance(ledger, time);
    ledger->asleep = !runs;
    ledger->floor = LP_MAX(ledger->floor, time);
    return time - early;
}

/* The first reading only opens the account, since the switches before it may be incomplete. */
void lp_ledger_audit(struct lp_ledger *ledger, uint64_t time, uint64_t cpu_ns, uint64_t late) {
    uint64_t least = before(cpu_ns, late);
    advance(ledger, time);
    if (ledger->audited) ledger->credit += positive(-shortfall(ledger, least));
    if (!ledger->audited || shortfall(ledger, least) < 0) ledger->cpu_ns = (int64_t)least;
    ledger->audited = true;
    if (!ledger->asleep)
        charge(ledger, before(positive(shortfall(ledger, cpu_ns)), ledger->staleness), 0,
               LP_CPU_PREEMPTED, before(time, ledger->staleness), time);
    /* What does not fit was taken from earlier slices, whose code may have been another's. */
    ledger->cpu_ns =
        LP_MIN(ledger->cpu_ns, (int64_t)(cpu_ns + ledger->staleness + LP_LEDGER_NOISE));
}
