#include "cli/collect/peek/sleeps.h"

#include "cli/collect/peek/outside.h"
#include "cli/collect/tracks/holders.h"
#include "cli/process/procfs.h"

/* Shorter sleeps outside a wrapper are over before they can be looked at. */
#define EXAMINE_AFTER (LP_TICK / 2)

#define STOP_CHECK_AFTER (2 * LP_TICK)

/* A call is taken from the slot once it is this old. Shorter ones arrive as records. */
#define ANNOUNCE_AFTER (5 * LP_MS)

static void name_subject(struct lp_peek *peek, const struct lp_track *track, enum lp_subject kind,
                         uint64_t subject, char out[LP_MAX_TARGET]) {
    out[0] = '\0';
    if (kind == LP_SUBJECT_HOLDER) lp_holder_name(peek->intake, track, subject, out);
    if (kind == LP_SUBJECT_HOLDER || !track->may_read) return;
    lp_remote_look(&peek->remote, track->tid, NULL);
    lp_subject_name(&peek->remote.memory, track->pid, track->tid, kind, subject, out,
                    LP_MAX_TARGET);
}

static void announce(struct lp_peek *peek, struct lp_track *track, uint64_t stamp, uint64_t begin) {
    const struct lp_slot *slot = track->slot;
    struct lp_queue *queue = &track->lane.queues[LP_QUEUE_THREAD];
    uint32_t call = slot->call;
    char target[LP_MAX_TARGET];
    uint64_t subject = slot->call_subject;
    if (call >= LP_CALL_COUNT || lp_was_frozen(peek->intake, begin, peek->intake->now)) return;
    name_subject(peek, track, lp_calls[call].subject, subject, target);
    uint32_t stack = lp_outside_look(peek, track).stack;
    if (slot->call_stamp != stamp) return; /* it ended meanwhile, and its record will come */
    track->call.stamp = stamp;
    track->call.position = queue->tail;
    lp_queue_push(queue,
                  lp_wait_item(begin, call, lp_is_input(call, subject) ? LP_WAIT_IS_INPUT : 0,
                               stack, lp_target_add(&peek->intake->lanes.targets, target)));
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, begin);
}

/* By a signal or a debugger: the code that it stands in is not to blame. */
static bool is_stopped(const struct lp_track *track) {
    struct lp_task_status status;
    return lp_task_status(track->pid, track->tid, &status) && lp_task_is_stopped(&status);
}

/* A thread runs for a moment in order to stop, and again to go on. So once for each sleep is
 * enough, and /proc tells of a new one by the thread's count of slices. */
static void check_for_stop(const struct lp_peek *peek, struct lp_track *track) {
    uint64_t sleep = track->cpu_since + (track->source == LP_FROM_PERF ? 0 : track->ledger.slices);
    if (track->cpu != LP_CPU_ASLEEP) track->call.is_stopped = false;
    if (track->cpu != LP_CPU_ASLEEP || track->source == LP_FROM_ITSELF ||
        track->call.stop_check == sleep || track->cpu_since + STOP_CHECK_AFTER > peek->intake->now)
        return;
    bool is_new = track->cpu_since >= peek->intake->lanes.merged;
    bool was_stopped = track->call.is_stopped;
    track->call.stop_check = sleep;
    track->call.is_stopped = is_stopped(track);
    if (track->call.is_stopped || was_stopped)
        lp_track_push(
            track, LP_QUEUE_KERNEL,
            (struct lp_item){is_new ? track->cpu_since : peek->intake->now, .kind = LP_ITEM_CPU,
                             .small = track->call.is_stopped ? LP_CPU_STOPPED : LP_CPU_ASLEEP});
}

static void examine_sleep(struct lp_peek *peek, struct lp_track *track) {
    uint64_t arguments[LP_SYSCALL_WORDS] = {0}, subject;
    char target[LP_MAX_TARGET];
    track->call.is_examined = true;
    if (!track->may_read || track->lane.queues[LP_QUEUE_THREAD].latest > track->cpu_since) return;
    if (is_stopped(track)) return;
    long number = lp_sleeping_syscall(track->pid, track->tid, arguments);
    if (number == LP_TASK_RUNS) return; /* its stack is no longer that of the sleep */
    enum lp_call call = lp_call_of_syscall(number, arguments, &subject);
    name_subject(peek, track, lp_calls[call].subject, subject, target);
    uint32_t stack = lp_outside_look(peek, track).stack;
    if ((!call && !stack) || (track->slot && track->slot->call_stamp)) return;
    lp_track_push(track, LP_QUEUE_KERNEL,
                  lp_wait_item(track->cpu_since, call,
                               lp_is_input(call, subject) ? LP_WAIT_IS_INPUT : 0, stack,
                               lp_target_add(&peek->intake->lanes.targets, target)));
    track->call.is_unwrapped = true;
}

void lp_sleeps_observe(struct lp_peek *peek, struct lp_track *track) {
    uint64_t call_stamp = track->slot ? track->call.seen_stamp : 0;
    check_for_stop(peek, track);
    if (track->call.stamp && track->call.stamp != call_stamp) { /* it never blocked, or returned */
        lp_track_push(
            track, LP_QUEUE_THREAD,
            lp_brief_event(track->cpu == LP_CPU_ASLEEP ? track->cpu_since : peek->intake->now,
                           LP_EVENT_WAIT_END, 0, 0));
        track->call.stamp = 0;
    }
    if (call_stamp && !track->call.stamp) {
        uint64_t begin = lp_time_of_stamp(&peek->intake->timebase, call_stamp);
        if (begin + ANNOUNCE_AFTER <= peek->intake->now && !track->call.has_ended)
            announce(peek, track, call_stamp, begin);
    } else if (!call_stamp && track->cpu == LP_CPU_ASLEEP && !track->call.is_examined &&
               track->cpu_since + EXAMINE_AFTER <= peek->intake->now) {
        examine_sleep(peek, track);
    }
}
