#include "cli/collect/merge/blocks.h"

#define DEPARTURE LP_SECOND
#define MEMORY_OF_FATES 1024 /* at so many, the older ones count half */
#define SLIGHT_SHARE 32      /* a stack with fewer survivors than one in so many has none */
#define SURE_SWEEP 8         /* samples freed, of which the first shows when a sweep began */

/* One sample. A block that has grown may have several, from different stacks. */
struct sample {
    uint64_t bytes, counted; /* the second is what the model holds to be live */
    uint64_t born;
    uint32_t stack, heap;
    uint32_t sibling;        /* of the same block; for a free one, the next that is free */
    uint32_t older, younger; /* among the unjudged ones of its heap */
    bool is_judged;
};

struct heap {
    uint32_t oldest, youngest;
    uint64_t last_cycle;         /* when it ended */
    uint64_t first_swept, swept; /* since then: when a sample was first freed, and how many were */
};

/* Live bytes that are yet to be taken back. */
struct departure {
    uint64_t time, bytes;
    uint32_t stack;
    pid_t pid;
};

struct departures {
    struct departure *items;
    size_t count, capacity;
};

struct lp_image_blocks {
    struct lp_map samples; /* a block's address to its latest */
    LP_ARRAY(struct heap) heaps;
    struct departures closed;
};

struct fates {
    uint32_t survived, swept;
};

struct lp_blocks {
    LP_ARRAY(struct sample) samples; /* counted from 1 */
    uint32_t first_free;
    LP_ARRAY(struct fates) fates; /* by stack */
    struct departures ended;      /* oldest first, from `first_ended` */
    size_t first_ended;
};

/* What one item is about. */
struct scene {
    struct lp_merge *merge;
    struct lp_blocks *all;
    struct lp_image_blocks *own;
    uint64_t time;
    pid_t pid;
};

static struct scene scene_of(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time) {
    if (!merge->blocks) merge->blocks = lp_alloc(sizeof *merge->blocks);
    if (!image->blocks) image->blocks = lp_alloc(sizeof *image->blocks);
    return (struct scene){merge, merge->blocks, image->blocks, time, image->image->pid};
}

static void put_change(struct scene scene, pid_t pid, uint32_t stack, int64_t change) {
    if (change)
        lp_recorder_put(scene.merge->recorder,
                        &(struct lp_event){scene.time, LP_EVENT_LIVE, .stack = stack,
                                           .value = lp_signed_bits(change),
                                           .extra = (uint32_t)pid});
}

static void count_as(struct scene scene, struct sample *sample, uint64_t bytes) {
    put_change(scene, scene.pid, sample->stack, (int64_t)(bytes - sample->counted));
    sample->counted = bytes;
}

/* Fates */

static void note_fate(struct lp_blocks *all, uint32_t stack, bool has_survived) {
    struct fates *fates = LP_AT(all->fates, stack);
    fates->survived += has_survived;
    fates->swept += !has_survived;
    if (fates->survived + fates->swept >= MEMORY_OF_FATES)
        *fates = (struct fates){fates->survived / 2, fates->swept / 2};
}

static uint64_t expected_to_survive(struct lp_blocks *all, uint32_t stack, uint64_t bytes) {
    struct fates fates = *LP_AT(all->fates, stack);
    if (!fates.swept) return bytes;
    if (fates.survived * SLIGHT_SHARE < fates.swept) return 0;
    return bytes * fates.survived / (fates.survived + fates.swept);
}

static void judge(struct scene scene, uint32_t number) {
    struct sample *samples = scene.all->samples.items, *sample = &samples[number];
    struct heap *heap = &scene.own->heaps.items[sample->heap];
    *(sample->older ? &samples[sample->older].younger : &heap->oldest) = sample->younger;
    *(sample->younger ? &samples[sample->younger].older : &heap->youngest) = sample->older;
    sample->is_judged = true;
}

static void keep_those_before(struct scene scene, uint32_t heap, uint64_t time) {
    for (uint32_t oldest; (oldest = scene.own->heaps.items[heap].oldest);) {
        struct sample *sample = &scene.all->samples.items[oldest];
        if (sample->born > time) return;
        judge(scene, oldest);
        note_fate(scene.all, sample->stack, true);
        count_as(scene, sample, sample->bytes);
    }
}

/* A block whose heap is unknown is judged by the cycles of any. */
void lp_take_collection(struct lp_merge *merge, struct lp_merged_thread *thread,
                        const struct lp_item *item) {
    lp_merge_put(merge, thread, item,
                 (struct lp_event){.kind = LP_EVENT_COLLECTION,
                                   .value = item->address,
                                   .extra = lp_collection_word(item->global, item->stack,
                                                               item->small & LP_CYCLE_MAJOR)});
    if (!thread->image) return;
    struct scene scene = scene_of(merge, thread->image, item->time);
    struct heap *heap = LP_AT(scene.own->heaps, item->global);
    uint64_t judged = item->small & LP_CYCLE_AT_ONCE ? item->time
                      : heap->swept >= SURE_SWEEP    ? heap->first_swept
                                                     : heap->last_cycle;
    heap->last_cycle = item->time;
    heap->swept = 0;
    keep_those_before(scene, item->global, judged);
    keep_those_before(scene, 0, judged);
}

/* Samples */

static uint32_t add_sample(struct scene scene, const struct lp_block_news *news, uint32_t sibling) {
    struct lp_blocks *all = scene.all;
    uint32_t number = all->first_free ? all->first_free : (uint32_t)LP_MAX(all->samples.count, 1);
    struct sample *sample = LP_AT(all->samples, number);
    struct heap *heap = LP_AT(scene.own->heaps, news->heap);
    all->first_free = sample->sibling;
    *sample = (struct sample){news->block.bytes, 0,       scene.time,    news->stack,
                              news->heap,        sibling, heap->youngest};
    *(heap->youngest ? &all->samples.items[heap->youngest].younger : &heap->oldest) = number;
    heap->youngest = number;
    count_as(scene, sample, expected_to_survive(all, sample->stack, sample->bytes));
    return number;
}

/* Takes back their live bytes now or, given a list, leaves that to it. */
static void drop_samples(struct scene scene, uint32_t number, bool is_swept,
                         struct departures *later) {
    while (number) {
        struct sample *sample = &scene.all->samples.items[number];
        uint32_t sibling = sample->sibling;
        struct heap *heap = &scene.own->heaps.items[sample->heap];
        if (is_swept && !heap->swept++) heap->first_swept = scene.time;
        if (!sample->is_judged && is_swept) note_fate(scene.all, sample->stack, false);
        if (!sample->is_judged) judge(scene, number);
        if (later && sample->counted)
            *LP_APPEND(*later) =
                (struct departure){scene.time, sample->counted, sample->stack, scene.pid};
        else
            count_as(scene, sample, 0);
        sample->sibling = scene.all->first_free;
        scene.all->first_free = number;
        number = sibling;
    }
}

static void shrink_samples(struct scene scene, uint32_t number, double share) {
    for (struct sample *sample; number; number = sample->sibling) {
        sample = &scene.all->samples.items[number];
        sample->bytes = (uint64_t)((double)sample->bytes * share);
        count_as(scene, sample, (uint64_t)((double)sample->counted * share));
    }
}

static uint32_t take_out(struct scene scene, uint64_t address) {
    uint32_t number = address ? lp_map_get(&scene.own->samples, address) : 0;
    if (number) lp_map_remove(&scene.own->samples, address);
    return number;
}

/* Departures */

static void settle_departures(struct scene scene) {
    struct lp_blocks *all = scene.all;
    LP_EACH (gone, scene.own->closed)
        put_change(scene, gone->pid, gone->stack, -(int64_t)gone->bytes);
    scene.own->closed.count = 0;
    for (; all->first_ended < all->ended.count; all->first_ended++) {
        const struct departure *gone = &all->ended.items[all->first_ended];
        if (gone->time + DEPARTURE > scene.time) break;
        put_change(scene, gone->pid, gone->stack, -(int64_t)gone->bytes);
    }
    if (all->first_ended <= all->ended.count / 2) return;
    all->ended.count -= all->first_ended;
    memmove(all->ended.items, all->ended.items + all->first_ended,
            all->ended.count * sizeof *all->ended.items);
    all->first_ended = 0;
}

/* A block that is still known at the new address was freed while events were lost. */
static void follow(struct scene scene, const struct lp_block_news *news) {
    const struct lp_long_block *block = &news->block;
    bool is_closing = block->flags & LP_BLOCK_CLOSING;
    uint32_t samples = take_out(scene, block->old_address);
    if (block->bytes && !is_closing) settle_departures(scene);
    if (!block->address || block->flags & LP_BLOCK_UNFOLLOWED) {
        drop_samples(scene, samples, block->flags & LP_BLOCK_SWEPT && !is_closing,
                     is_closing ? &scene.own->closed : NULL);
        return;
    }
    drop_samples(scene, take_out(scene, block->address), false, NULL);
    if (block->size < block->old_size)
        shrink_samples(scene, samples, (double)block->size / (double)block->old_size);
    if (block->bytes && !is_closing) samples = add_sample(scene, news, samples);
    if (samples) lp_map_put(&scene.own->samples, block->address, samples);
}

void lp_take_block(struct lp_merge *merge, struct lp_merged_thread *thread,
                   const struct lp_item *item) {
    struct lp_block_news *news = lp_item_data(item);
    bool is_exact = news->block.flags & LP_BLOCK_EXACT;
    uint64_t growth = news->block.size - LP_MIN(news->block.old_size, news->block.size);
    if (news->block.bytes)
        lp_merge_put(merge, thread, item,
                     (struct lp_event){.kind = LP_EVENT_WEIGHT,
                                       .coroutine = lp_merge_top(merge, thread),
                                       .stack = news->stack,
                                       .value = news->block.bytes,
                                       .extra = growth << 8 |
                                                (is_exact ? LP_EXACT_BYTES : LP_SAMPLED_BYTES)});
    if (thread->image) follow(scene_of(merge, thread->image, item->time), news);
    free(news);
}

void lp_blocks_end_image(struct lp_merge *merge, struct lp_merged_image *image, uint64_t time) {
    if (!image->blocks) return;
    struct scene scene = scene_of(merge, image, time);
    for (size_t i = 0; i < scene.own->samples.capacity; i++)
        drop_samples(scene, scene.own->samples.entries[i].value, false, &scene.all->ended);
    LP_EACH (gone, scene.own->closed) {
        gone->time = time;
        *LP_APPEND(scene.all->ended) = *gone;
    }
    lp_map_free(&scene.own->samples);
    free(scene.own->heaps.items);
    free(scene.own->closed.items);
    free(scene.own);
    image->blocks = NULL;
}

void lp_blocks_free(struct lp_merge *merge) {
    if (!merge->blocks) return;
    LP_EACH (image, merge->images) lp_blocks_end_image(merge, *image, 0);
    free(merge->blocks->samples.items);
    free(merge->blocks->fates.items);
    free(merge->blocks->ended.items);
    free(merge->blocks);
}
