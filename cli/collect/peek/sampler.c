/* sampler.c: reads the Lua stack of each running thread, without stopping it. */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/collect/internal.h"
#include "src/report/lens.h"

/* Sampling takes at most one part in this many of the launcher's time. Deep stacks and many
 * threads then lower the rate, and each sample stands for more. */
#define BUDGET 3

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
static uint32_t place_nameless(struct lp_collector *collector, uint32_t stack) {
    struct lp_names *names = collector->names;
    struct lp_frame frame = *lp_frame_of(names, stack), caller = *lp_frame_of(names, frame.caller);
    const struct lp_function *function = lp_function_of(names, frame.function);
    if (function->origin != LP_FROM_C || function->name || !frame.caller) return stack;
    if (strcmp(lp_function_name(names, caller.function), "require") == 0)
        return lp_names_stack(names, frame.caller,
                              lp_namer_c_function(&collector->namer, "(loading a module)"), 0);
    char *place = caller.line > 0 ? lp_place_label(names, caller.function, caller.line)
                                  : lp_copy(lp_function_name(names, caller.function));
    char *name = lp_format("(C function called %s %s)", caller.line > 0 ? "at" : "by", place);
    uint32_t placed = lp_namer_c_function(&collector->namer, name);
    free(name);
    free(place);
    return lp_names_stack(names, frame.caller, placed, 0);
}

/* Without the library, a short wait leaves no record. */
static bool may_have_turned(const struct lp_track *track) {
    return track->image->is_outside && track->cpu_since > track->sampled_at;
}

static void sample(struct lp_collector *collector, struct lp_track *track) {
    struct lp_outside found = lp_outside_look(collector, track);
    if (found.result == LP_UNREADABLE) return;
    if (found.stack) found.stack = place_nameless(collector, found.stack);
    if (found.result == LP_NOT_IN_LUA)
        found.stack = lp_names_stack(collector->names, 0,
                                     lp_namer_remark(&collector->namer, LP_OUTSIDE_LUA), 0);
    unsigned flags = (found.estimated ? LP_SAMPLE_ESTIMATED : 0) |
                     (found.result == LP_TORN ? LP_SAMPLE_TORN : 0) |
                     (may_have_turned(track) ? LP_SAMPLE_NEW_TURN : 0);
    lp_queue_push(&track->queues[LP_QUEUE_OBSERVED],
                  (struct lp_item){found.time, found.state, .kind = LP_ITEM_SAMPLE, .small = flags,
                                   .stack = found.stack});
    track->sampled_at = found.time;
}

static bool has_run(const struct lp_track *track) {
    if (track->cpu == LP_CPU_PREEMPTED) return track->cpu_since > track->sampled_at;
    return track->cpu != LP_CPU_ASLEEP;
}

/* Returns the CPU time that it took, where that may limit the rate: reading it is a system call. */
static uint64_t sample_all(struct lp_collector *collector, uint64_t period) {
    bool measures = collector->rounds_to_measure;
    collector->rounds_to_measure -= measures;
    uint64_t began = lp_monotonic(), cpu = measures ? lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    LP_EACH (track, collector->tracks)
        if ((*track)->image && !(*track)->gone_at && has_run(*track)) sample(collector, *track);
    if (BUDGET * (lp_monotonic() - began) > period / 4) collector->rounds_to_measure = 100;
    return measures ? lp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu : 0;
}

/* The intervals are random, so that work with a period of its own is not always met, or missed. */
uint64_t lp_sample_threads(struct lp_collector *collector) {
    if (!collector->rate) return UINT64_MAX;
    if (collector->now < collector->next_sample) return collector->next_sample;
    uint64_t period = LP_SECOND / collector->rate, spent = sample_all(collector, period);
    collector->random = lp_mix(collector->random, collector->now);
    uint64_t interval = period / 2 + (collector->random >> 8) % period;
    /* Counted from when it was due, so that waking late does not lower the rate. */
    uint64_t due = LP_MAX(collector->next_sample + period / 4, collector->now) - period / 4;
    return collector->next_sample = LP_MAX(due + interval, collector->now + BUDGET * spent);
}
