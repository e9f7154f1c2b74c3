#include "cli/collect/shared/calls.h"

#include "cli/collect/tracks/holders.h"

/* What the thread itself saw is the better account, if the announcement can still be changed. */
static void correct_announcement(struct lp_intake *intake, struct lp_track *track, uint32_t stack,
                                 uint32_t target) {
    const struct lp_queue *queue = &track->lane.queues[LP_QUEUE_THREAD];
    if (track->call.position < queue->head) return;
    struct lp_item *wait = lp_queue_at(queue, track->call.position);
    if (stack) wait->stack = stack;
    if (!target) return;
    lp_target_release(&intake->lanes.targets, wait->global);
    wait->global = lp_target_keep(&intake->lanes.targets, target);
}

/* With a reference for the caller to release. */
static uint32_t target_of(struct lp_stream *stream, const struct lp_long_wait *wait) {
    struct lp_targets *targets = &stream->intake->lanes.targets;
    char holder[LP_MAX_TARGET];
    if (lp_calls[wait->call].subject != LP_SUBJECT_HOLDER)
        return lp_target_keep(targets, lp_stream_id(stream, wait->target, LP_LONG_TARGET));
    lp_holder_name(stream->intake, stream->track, wait->target, holder);
    return lp_target_add(targets, holder);
}

bool lp_read_wait(struct lp_stream *stream, struct lp_payload payload) {
    const struct lp_long_wait *wait = payload.bytes;
    struct lp_intake *intake = stream->intake;
    struct lp_track *track = stream->track;
    uint64_t end = payload.time;
    if (wait->call >= LP_CALL_COUNT || !lp_is_possible_stamp(&intake->timebase, wait->begin_stamp))
        return false;
    struct lp_queue *queue = &track->lane.queues[LP_QUEUE_THREAD];
    uint64_t begin = lp_time_of_stamp(&intake->timebase, wait->begin_stamp);
    uint32_t stack = lp_stream_stack(stream, wait->stack);
    uint32_t target = target_of(stream, wait);
    unsigned flags = LP_WAIT_IF_ASLEEP | (wait->is_input ? LP_WAIT_IS_INPUT : 0) |
                     (wait->may_end_turn ? LP_WAIT_ELSE_POLL : 0);
    if (track->call.stamp && wait->begin_stamp == track->call.stamp)
        correct_announcement(intake, track, stack, target);
    else if (!lp_was_frozen(intake, begin, end))
        lp_queue_push(queue, lp_wait_item(begin, wait->call, flags, stack,
                                          lp_target_keep(&intake->lanes.targets, target)));
    lp_target_release(&intake->lanes.targets, target);
    track->call.stamp = 0;
    lp_queue_push(queue, lp_brief_event(end, LP_EVENT_WAIT_END, stack, 0));
    track->call.has_ended = true;
    if (track->source == LP_FROM_PERF) return true;
    const struct lp_call_info *call = &lp_calls[wait->call];
    uint32_t site = (uint32_t)lp_mix(
        lp_pair(stack, call->subject == LP_SUBJECT_HOLDER ? 0 : target), wait->call);
    bool sends = strstr(call->name, "write") || strstr(call->name, "send");
    lp_ledger_call(&track->ledger, (struct lp_slow_call){begin, end, 0, call->kind, site, sends});
    track->task.next_poll = 0;
    return true;
}
