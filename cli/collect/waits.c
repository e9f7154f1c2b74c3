/* waits.c: says why a thread sleeps.
 *
 * A slow wrapped call is recorded by the thread when it returns. One that lasts is
 * announced earlier, from the slot, since the merge cannot wait for it and it may never return.
 * A sleep that no wrapper saw is named by its system call.
 */
#include "cli/collect/internal.h"
#include "cli/process/procfs.h"

/* Shorter sleeps outside a wrapper are over before they can be looked at. */
#define EXAMINE_AFTER (LP_TICK / 2)

#define STOP_CHECK_AFTER (2 * LP_TICK)
#define SAME_MOMENT (5 * LP_MS)

static struct lp_item wait_item(uint64_t time, enum lp_call call, unsigned flags, uint32_t stack,
                                uint32_t target) {
    return (struct lp_item){time, flags, LP_ITEM_WAIT, call, stack, target};
}

static bool is_near(uint64_t a, uint64_t b) {
    return LP_MAX(a, b) - LP_MIN(a, b) < SAME_MOMENT;
}

/* Ctrl-Z, or a frozen container, stops the launcher too, which then cannot see the stop. A call
 * that began and ended with its own pause is taken for that, and not for a wait. */
static bool was_frozen(const struct lp_collector *collector, uint64_t begin, uint64_t end) {
    return collector->pause.end && is_near(begin, collector->pause.begin) &&
           is_near(end, collector->pause.end);
}

/* What the thread itself saw is the better account, if the announcement can still be changed. */
static void correct_announcement(struct lp_collector *collector, struct lp_track *track,
                                 uint32_t stack, uint32_t target) {
    const struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    if (track->call_position < queue->head) return;
    struct lp_item *wait = lp_queue_at(queue, track->call_position);
    if (stack) wait->stack = stack;
    if (!target) return;
    lp_target_release(&collector->targets, wait->global);
    wait->global = lp_target_keep(&collector->targets, target);
}

void lp_waits_record(struct lp_collector *collector, struct lp_track *track,
                     const struct lp_long_wait *wait, uint64_t end) {
    struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    uint64_t begin = lp_time_of_stamp(&collector->timebase, wait->begin_stamp);
    uint32_t stack = lp_stream_id(&track->stream, wait->stack, LP_LONG_STACK_END);
    uint32_t target = lp_stream_id(&track->stream, wait->target, LP_LONG_TARGET);
    unsigned flags = LP_WAIT_IF_ASLEEP | (wait->is_input ? LP_WAIT_IS_INPUT : 0) |
                     (wait->may_end_turn ? LP_WAIT_ELSE_POLL : 0);
    if (track->call_stamp && wait->begin_stamp == track->call_stamp)
        correct_announcement(collector, track, stack, target);
    else if (!was_frozen(collector, begin, end))
        lp_queue_push(queue, wait_item(begin, wait->call, flags, stack,
                                       lp_target_keep(&collector->targets, target)));
    track->call_stamp = 0;
    lp_queue_push(queue, (struct lp_item){end, .kind = LP_ITEM_WAIT_END, .stack = stack});
    if (track->source == LP_FROM_PERF) return;
    const struct lp_call_info *call = &lp_calls[wait->call];
    bool sends = strstr(call->name, "write") || strstr(call->name, "send");
    lp_ledger_call(
        &track->ledger,
        (struct lp_slow_call){begin, end, .moves_data = call->kind == LP_KIND_IO, .sends = sends});
    track->next_poll = 0;
}

static void name_subject(struct lp_collector *collector, const struct lp_track *track,
                         enum lp_subject kind, uint64_t subject, char out[LP_MAX_TARGET]) {
    out[0] = '\0';
    if (!track->may_read) return;
    lp_remote_look(&collector->remote, track->tid, NULL);
    lp_subject_name(&collector->remote.memory, track->pid, track->tid, kind, subject, out,
                    LP_MAX_TARGET);
}

static void announce(struct lp_collector *collector, struct lp_track *track, uint64_t stamp,
                     uint64_t begin) {
    const struct lp_slot *slot = track->stream.slot;
    struct lp_queue *queue = &track->queues[LP_QUEUE_THREAD];
    uint32_t call = slot->call;
    char target[LP_MAX_TARGET];
    uint64_t subject = slot->call_subject;
    if (call >= LP_CALL_COUNT || was_frozen(collector, begin, collector->now)) return;
    name_subject(collector, track, lp_calls[call].subject, subject, target);
    uint32_t stack = lp_outside_stack(collector, track);
    if (slot->call_stamp != stamp) return; /* it ended meanwhile, and its record will come */
    track->call_stamp = stamp;
    track->call_position = queue->tail;
    lp_queue_push(queue, wait_item(begin, call, lp_is_input(call, subject) ? LP_WAIT_IS_INPUT : 0,
                                   stack, lp_target_add(&collector->targets, target)));
    if (track->source != LP_FROM_PERF) lp_ledger_activity(&track->ledger, begin);
}

/* By a signal or a debugger: the code that it stands in is not to blame. */
static bool is_stopped(const struct lp_track *track) {
    struct lp_task_status status;
    return lp_task_status(track->pid, track->tid, &status) && lp_task_is_stopped(&status);
}

/* A thread runs for a moment in order to stop, and again to go on. So once for each sleep is
 * enough, and /proc tells of a new one by the thread's count of slices. */
static void check_for_stop(const struct lp_collector *collector, struct lp_track *track) {
    uint64_t sleep = track->cpu_since + (track->source == LP_FROM_PERF ? 0 : track->ledger.slices);
    if (track->cpu != LP_CPU_ASLEEP) track->is_stopped = false;
    if (track->cpu != LP_CPU_ASLEEP || track->source == LP_FROM_ITSELF ||
        track->stop_check == sleep || track->cpu_since + STOP_CHECK_AFTER > collector->now)
        return;
    bool is_new = track->cpu_since >= collector->merged;
    bool was_stopped = track->is_stopped;
    track->stop_check = sleep;
    track->is_stopped = is_stopped(track);
    if (track->is_stopped || was_stopped)
        lp_queue_push(
            &track->queues[LP_QUEUE_KERNEL],
            (struct lp_item){is_new ? track->cpu_since : collector->now, .kind = LP_ITEM_CPU,
                             .small = track->is_stopped ? LP_CPU_STOPPED : LP_CPU_ASLEEP});
}

static void examine_sleep(struct lp_collector *collector, struct lp_track *track) {
    uint64_t arguments[LP_SYSCALL_WORDS] = {0}, subject;
    char target[LP_MAX_TARGET];
    track->sleep_examined = true;
    if (!track->may_read || track->queues[LP_QUEUE_THREAD].latest > track->cpu_since) return;
    if (is_stopped(track)) return;
    long number = lp_sleeping_syscall(track->pid, track->tid, arguments);
    if (number == LP_TASK_RUNS) return; /* its stack is no longer that of the sleep */
    enum lp_call call = lp_call_of_syscall(number, arguments, &subject);
    name_subject(collector, track, lp_calls[call].subject, subject, target);
    uint32_t stack = lp_outside_stack(collector, track);
    if ((!call && !stack) || (track->stream.slot && track->stream.slot->call_stamp)) return;
    lp_queue_push(&track->queues[LP_QUEUE_KERNEL],
                  wait_item(track->cpu_since, call,
                            lp_is_input(call, subject) ? LP_WAIT_IS_INPUT : 0, stack,
                            lp_target_add(&collector->targets, target)));
    track->in_unwrapped_call = true;
}

void lp_waits_observe(struct lp_collector *collector, struct lp_track *track) {
    uint64_t call_stamp = track->stream.slot ? track->seen_call_stamp : 0;
    check_for_stop(collector, track);
    if (track->call_stamp && track->call_stamp != call_stamp) { /* it never blocked, or returned */
        lp_queue_push(
            &track->queues[LP_QUEUE_THREAD],
            (struct lp_item){track->cpu == LP_CPU_ASLEEP ? track->cpu_since : collector->now,
                             .kind = LP_ITEM_WAIT_END});
        track->call_stamp = 0;
    }
    if (call_stamp && !track->call_stamp) {
        uint64_t begin = lp_time_of_stamp(&collector->timebase, call_stamp);
        if (begin + LP_ANNOUNCE_AFTER <= collector->now && !track->stream.has_waited)
            announce(collector, track, call_stamp, begin);
    } else if (!call_stamp && track->cpu == LP_CPU_ASLEEP && !track->sleep_examined &&
               track->cpu_since + EXAMINE_AFTER <= collector->now) {
        examine_sleep(collector, track);
    }
}
