#include "cli/collect/merge/merge.h"

#include "cli/collect/merge/annotations.h"
#include "cli/collect/merge/blocks.h"
#include "cli/collect/merge/coroutines.h"
#include "cli/collect/merge/failures.h"
#include "cli/collect/merge/fibers.h"
#include "cli/collect/merge/samples.h"
#include "cli/collect/merge/suspects.h"
#include "cli/collect/merge/threads.h"
#include "cli/collect/merge/vms.h"
#include "cli/collect/merge/zones.h"

static lp_item_taker *const takers[LP_ITEM_KINDS] = {
#define LP_ITEM(name, taker) [LP_ITEM_##name] = lp_take_##taker,
#include "cli/collect/queue/items.def"
};

struct front {
    uint64_t time; /* of the queue's first item */
    struct lp_lane *lane;
    struct lp_queue *queue;
};

/* Records a resume together with the next item of its queue, if that is its yield and is due. */
static inline bool put_slice(struct lp_merge *merge, struct front front,
                             const struct lp_item *resume, uint64_t until) {
    if (resume->kind != LP_ITEM_RESUME || front.queue->head == front.queue->tail) return false;
    const struct lp_item *next = lp_queue_at(front.queue, front.queue->head);
    const struct lp_merged_image *image = front.lane->merged->image;
    if (next->kind != LP_ITEM_YIELD || next->address != resume->address || next->time > until ||
        next->time < resume->time || merge->zones.count || !image)
        return false;
    uint32_t handle = lp_map_get(&image->coroutines, resume->address);
    if (!handle) return false;
    front.queue->head++;
    front.lane->merged->last_coroutine = handle;
    merge->lanes->merged = next->time;
    merge->coroutines.items[handle].is_unhooked = false;
    lp_recorder_slice(merge->recorder,
                      &(struct lp_whole_slice){resume->time, next->time, front.lane->merged->handle,
                                               handle, next->stack});
    return true;
}

/* Takes items up to `until` from one queue, and returns how many. */
static size_t take_run(struct lp_merge *merge, struct front front, uint64_t until, size_t most) {
    struct lp_queue *queue = front.queue;
    size_t count = 0;
    if (!front.lane->merged)
        lp_thread_begin(merge, front.lane, LP_MAX(front.time, merge->lanes->merged));
    while (queue->head != queue->tail && count < most) {
        struct lp_item *item = lp_queue_at(queue, queue->head);
        if (item->time > until) break;
        queue->head++;
        count++;
        if (item->time < merge->lanes->merged) {
            merge->late++;
            item->time = merge->lanes->merged;
        }
        merge->lanes->merged = item->time;
        if (count < most && put_slice(merge, front, item, until))
            count++;
        else
            takers[item->kind](merge, front.lane->merged, item);
    }
    if (front.lane->is_over) free(front.lane->merged);
    return count;
}

static void sift_down(struct front *heap, size_t count, size_t at) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1].time < heap[child].time) child++;
        if (heap[at].time <= heap[child].time) return;
        struct front swap = heap[at];
        heap[at] = heap[child];
        heap[child] = swap;
    }
}

static bool is_due(struct front *front, uint64_t until) {
    if (front->queue->head == front->queue->tail) return false;
    front->time = lp_queue_at(front->queue, front->queue->head)->time;
    return front->time <= until;
}

bool lp_merge_lanes(struct lp_merge *merge, uint64_t until, size_t most) {
    LP_ARRAY(struct front) heap = {0};
    LP_EACH (lane, merge->lanes->all)
        for (int i = 0; i < LP_QUEUES; i++) {
            struct front front = {0, *lane, &(*lane)->queues[i]};
            if (is_due(&front, until)) *LP_APPEND(heap) = front;
        }
    for (size_t i = heap.count / 2; i--;) sift_down(heap.items, heap.count, i);
    while (heap.count && most) {
        uint64_t limit = until;
        for (size_t i = 1; i <= 2 && i < heap.count; i++) limit = LP_MIN(limit, heap.items[i].time);
        most -= take_run(merge, heap.items[0], limit, most);
        if (!is_due(&heap.items[0], until)) heap.items[0] = heap.items[--heap.count];
        sift_down(heap.items, heap.count, 0);
    }
    free(heap.items);
    return heap.count == 0;
}

/* Facts */

static bool is_known(const struct lp_run *run, const struct lp_event *event) {
    if (event->kind == LP_EVENT_BLIND_SPOT) return run->blind_spot;
    if (event->kind != LP_EVENT_WARNING) return false;
    LP_EACH (warning, run->warnings)
        if (strcmp(*warning, event->text) == 0) return true;
    return false;
}

/* At the time that the merge has reached. */
static void put_fact(struct lp_sink *sink, const struct lp_event *event) {
    struct lp_merge *merge = (struct lp_merge *)((char *)sink - offsetof(struct lp_merge, facts));
    struct lp_event fact = *event;
    fact.time = merge->lanes->merged;
    if (!is_known(&merge->model->run, event)) lp_recorder_put(merge->recorder, &fact);
}

static void record_losses(struct lp_merge *merge) {
    if (!merge->lanes->lost && !merge->late) return;
    lp_tell_fact(merge->lanes, (struct lp_event){.kind = LP_EVENT_LOST,
                                                 .value = merge->lanes->lost,
                                                 .extra = merge->late});
    merge->lanes->lost = merge->late = 0;
}

void lp_merge_settle(struct lp_merge *merge) {
    lp_suspects_settle(merge);
    record_losses(merge);
}

void lp_merge_withdraw(struct lp_merge *merge, const char *warning) {
    struct lp_run *run = &lp_recorder_model(merge->recorder)->run;
    size_t kept = 0;
    LP_EACH (known, run->warnings) {
        if (strcmp(*known, warning) == 0)
            free(*known);
        else
            run->warnings.items[kept++] = *known;
    }
    run->warnings.count = kept;
}

/* The recording */

struct lp_merge *lp_merge_new(struct lp_lanes *lanes, int fd, bool is_from_start) {
    struct lp_merge *merge = lp_alloc(sizeof *merge);
    struct lp_recorder *recorder = lp_recorder_new(fd);
    *merge = (struct lp_merge){{.pick = lp_suspects_pick},  {put_fact},   lanes, recorder,
                               lp_recorder_model(recorder), is_from_start};
    lanes->names = lanes->labels.names = &lp_recorder_model(recorder)->names;
    lanes->facts = lanes->labels.facts = &merge->facts;
    return merge;
}

struct lp_recorder *lp_merge_recorder(const struct lp_merge *merge) {
    return merge->recorder;
}

struct lp_suspects *lp_merge_suspects(struct lp_merge *merge) {
    return &merge->suspects;
}

void lp_merge_flush(struct lp_merge *merge) {
    lp_recorder_flush(merge->recorder, merge->lanes->merged);
}

int lp_merge_error(const struct lp_merge *merge) {
    return lp_recorder_error(merge->recorder);
}

int lp_merge_close(struct lp_merge *merge, const int *wait_status) {
    record_losses(merge);
    struct lp_event end = {merge->lanes->merged, LP_EVENT_END,
                           .value = wait_status ? (uint64_t)*wait_status + 1 : 0};
    int error = lp_recorder_close(merge->recorder, &end);
    lp_blocks_free(merge);
    lp_failures_free(merge);
    free(merge->vms.items);
    free(merge->free_vms.items);
    free(merge->suspects.all.items);
    free(merge->images.items);
    free(merge->coroutines.items);
    free(merge->free_coroutines.items);
    free(merge->free_threads.items);
    lp_map_free(&merge->callers);
    free(merge->zones.items);
    free(merge);
    return error;
}
