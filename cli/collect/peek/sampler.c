#include "cli/collect/peek/sampler.h"

#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/collect/peek/outside.h"
#include "src/report/lens.h"

/* Sampling takes at most one part in this many of the launcher's time. Deep stacks and many
 * threads then lower the rate, and each sample stands for more. */
#define BUDGET 3

/* A guess at the place in a trace is slow. With captures it is needed only now and then, for the
 * callers of a function that a trace has entered by a tail call. */
#define GUESS_EVERY 8

#define MOST_PASSED_OVER 24 /* unfair readings in a row; the next is taken as an estimate */
/* A short run would then have none, so no more than this part of its CPU time goes unread at once.
 */
#define FEWEST_READINGS 16
#define LEAST_PASSED_OVER (3 * LP_MS)

#define SHORTEST_SLICE 100000 /* nanoseconds, that Linux grants */

/* The kernel's struct sched_attr, which older C libraries lack. */
struct schedule {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* A launcher that must wait for its target's CPU gets it where the target calls the kernel, and
 * would find it there too often. From Linux 6.12 a task with a shorter slice need not wait. */
void lp_sampler_begin(void) {
    struct schedule own = {0};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER)
        return;
    own.runtime = SHORTEST_SLICE;
    syscall(SYS_sched_setattr, 0, &own, 0);
}

/* Iterators and wrapped coroutines are C functions that nothing names. Where they were called
 * tells them apart. */
static uint32_t place_nameless(struct lp_intake *intake, uint32_t stack) {
    struct lp_names *names = intake->lanes.names;
    struct lp_frame frame = *lp_frame_of(names, stack), caller = *lp_frame_of(names, frame.caller);
    const struct lp_function *function = lp_function_of(names, frame.function);
    if (function->origin != LP_FROM_C || function->name || !frame.caller) return stack;
    if (strcmp(lp_function_name(names, caller.function), "require") == 0)
        return lp_names_stack(names, frame.caller,
                              lp_namer_c_function(&intake->namer, "(loading a module)"), 0);
    char *place = caller.line > 0 ? lp_place_label(names, caller.function, caller.line)
                                  : lp_copy(lp_function_name(names, caller.function));
    char *name = lp_format("(C function called %s %s)", caller.line > 0 ? "at" : "by", place);
    uint32_t placed = lp_namer_c_function(&intake->namer, name);
    free(name);
    free(place);
    return lp_names_stack(names, frame.caller, placed, 0);
}

/* Without the library, a short wait leaves no record. */
static unsigned turn_since(const struct lp_track *track, uint64_t time) {
    return track->image->is_outside && track->cpu_since > time ? LP_SAMPLE_NEW_TURN : 0;
}

static unsigned flags_of(const struct lp_outside *found) {
    return (found->estimated ? LP_SAMPLE_ESTIMATED : 0) |
           (found->is_only_line ? LP_SAMPLE_ONLY_LINE : 0) |
           (found->result == LP_TORN ? LP_SAMPLE_TORN : 0) |
           (found->mode == LP_JIT_COMPILED ? LP_SAMPLE_COMPILED : 0) |
           (found->mode == LP_JIT_INTERPRETED ? LP_SAMPLE_INTERPRETED : 0);
}

static enum lp_call call_in_progress(const struct lp_track *track) {
    uint32_t call = track->slot && track->slot->call_stamp ? track->slot->call : LP_CALL_NONE;
    return call < LP_CALL_COUNT ? call : LP_CALL_NONE;
}

/* Until its first capture a thread's readings are its samples, since it may never get one. */
static void read_thread(struct lp_sampler *sampler, struct lp_track *track, bool is_fair) {
    struct lp_peek *peek = sampler->peek;
    enum lp_call call = call_in_progress(track);
    sampler->random = lp_mix(sampler->random, peek->intake->now);
    bool guesses = !track->captures.captured_at || (sampler->random >> 8) % GUESS_EVERY == 0;
    struct lp_outside found =
        lp_outside_sample(peek, track, guesses ? (uint32_t)(sampler->random >> 32) | 1 : 0);
    if (found.result == LP_UNREADABLE) return;
    if (!is_fair && !track->captures.captured_at) {
        found.estimated = true;
        found.is_only_line = false;
    }
    if (found.stack) found.stack = place_nameless(peek->intake, found.stack);
    if (found.result == LP_ON_SOME_FIBER)
        found.stack = lp_names_stack(peek->intake->lanes.names, 0,
                                     lp_namer_remark(&peek->intake->namer, "(fiber unknown)"), 0);
    if (found.result == LP_NOT_IN_LUA)
        found.stack = lp_names_remark(peek->intake->lanes.names, 0,
                                      track->slot && track->slot->pause_stamp ? LP_COLLECTOR
                                                                              : LP_OUTSIDE_LUA);
    union lp_reading_facts facts = {.bits = 0};
    facts.callee = (uint16_t)found.callee;
    facts.call = (uint8_t)(call == call_in_progress(track) ? call : LP_CALL_NONE);
    facts.has_a_frame =
        found.callee && track->image->code.c_functions.items[found.callee - 1].has_a_frame;
    facts.is_unfair = !is_fair;
    facts.is_no_sample = track->captures.captured_at != 0;
    lp_track_push(track, LP_QUEUE_OBSERVED,
                  (struct lp_item){found.time, found.state, LP_ITEM_READING,
                                   flags_of(&found) | turn_since(track, track->sampled_at),
                                   found.stack, facts.bits});
    track->sampled_at = found.time;
}

static bool has_run(const struct lp_track *track) {
    if (track->cpu == LP_CPU_PREEMPTED) return track->cpu_since > track->sampled_at;
    return track->cpu != LP_CPU_ASLEEP;
}

/* The time of a reading that is passed over goes to the next. With perf events none is, since the
 * captures need their callers. */
static void sample_thread(struct lp_sampler *sampler, struct lp_track *track) {
    struct lp_fairness_watch *watch = &track->fairness;
    uint64_t cpu_before = watch->last.cpu_ns;
    bool is_fair = lp_reading_is_fair(&sampler->delays, track, sampler->next_sample,
                                      sampler->peek->intake->now);
    if (!is_fair && track->source == LP_FROM_PROC && track->sampled_at) {
        watch->passed_over += watch->last.cpu_ns != cpu_before;
        uint64_t unread = watch->last.cpu_ns - watch->taken_cpu_ns;
        if (watch->passed_over <= MOST_PASSED_OVER &&
            unread < LP_MAX(watch->last.cpu_ns / FEWEST_READINGS, LEAST_PASSED_OVER))
            return;
    }
    watch->taken_cpu_ns = watch->last.cpu_ns;
    watch->passed_over = 0;
    read_thread(sampler, track, is_fair);
}

/* Returns the CPU time that it took, where that may limit the rate: reading it is a system call. */
static uint64_t sample_all(struct lp_sampler *sampler, uint64_t period) {
    bool measures = sampler->rounds_to_measure;
    sampler->rounds_to_measure -= measures;
    uint64_t began = lp_monotonic(), cpu = measures ? lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    LP_EACH (track, sampler->peek->intake->tracks)
        if ((*track)->image && !(*track)->gone_at && has_run(*track))
            sample_thread(sampler, *track);
    if (BUDGET * (lp_monotonic() - began) > period / 4) sampler->rounds_to_measure = 100;
    return measures ? lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu : 0;
}

/* The intervals are random, so that work with a period of its own is not always met, or missed. */
uint64_t lp_sample_threads(struct lp_sampler *sampler) {
    if (!sampler->rate) return UINT64_MAX;
    if (sampler->peek->intake->now < sampler->next_sample) return sampler->next_sample;
    uint64_t period = LP_SECOND / sampler->rate, spent = sample_all(sampler, period);
    sampler->random = lp_mix(sampler->random, sampler->peek->intake->now);
    uint64_t interval = period / 2 + (sampler->random >> 8) % period;
    /* Counted from when it was due, so that waking late does not lower the rate. */
    uint64_t due =
        LP_MAX(sampler->next_sample + period / 4, sampler->peek->intake->now) - period / 4;
    return sampler->next_sample =
               LP_MAX(due + interval, sampler->peek->intake->now + BUDGET * spent);
}

/* Captures */

static bool takes_captures(const struct lp_track *track, uint64_t time) {
    return track->image && !track->retired && time >= track->entered && track->may_read &&
           !track->image->refuses_reading;
}

static void push_tip(struct lp_sampler *sampler, struct lp_track *track, uint64_t time,
                     struct lp_tip *tip, unsigned flags) {
    flags |= turn_since(track, track->captures.captured_at);
    time = LP_MAX(time, sampler->peek->intake->lanes.merged);
    track->captures.captured_at = time;
    lp_track_push(track, LP_QUEUE_CAPTURED,
                  (struct lp_item){time, (uintptr_t)tip, LP_ITEM_CAPTURE, flags});
}

/* At a low rate no reading may be near, and what it would teach is needed now. */
void lp_sampler_take_capture(struct lp_sampler *sampler, struct lp_track *track,
                             const struct lp_capture *capture) {
    unsigned flags = 0;
    if (!takes_captures(track, capture->time)) return;
    if (!track->captures.captured_at) track->captures.captured_at = capture->time;
    if (track->sampled_at + 2 * LP_TICK < capture->time && !track->gone_at &&
        sampler->rate < LP_SECOND / (2 * LP_TICK))
        read_thread(sampler, track, true);
    lp_outside_check_code(sampler->peek, track, capture->time);
    struct lp_tip *tip = lp_find_tip(&sampler->tips, sampler->peek, track, capture, &flags);
    track->captures.last_trace = 0;
    push_tip(sampler, track, capture->time, tip, flags);
}

void lp_sampler_take_missed(struct lp_sampler *sampler, struct lp_track *track, uint64_t time) {
    if (!takes_captures(track, time) || !track->captures.captured_at) return;
    struct lp_tip *tip = lp_alloc(sizeof *tip);
    tip->kind = LP_TIP_MISSED;
    push_tip(sampler, track, time, tip, 0);
}

void lp_sampler_free(struct lp_sampler *sampler) {
    lp_own_delays_free(&sampler->delays);
    lp_tip_finder_free(&sampler->tips);
}
