/* How sampled blocks become live bytes, from made-up items. */
#include "cli/collect/merge/blocks.h"

#include "src/wire/stamp.h"
#include "tests/unit/story.h"
#include "tests/unit/unit.h"

#define HEAP 1
#define AT_ONCE (LP_CYCLE_MAJOR | LP_CYCLE_AT_ONCE)

static struct lp_merge merge;
static struct lp_image image = {.pid = STORY_PID};
static struct lp_merged_image merged = {&image};
static struct lp_merged_thread thread = {.image = &merged, .handle = 1};
static uint64_t now;

static void begin(void) {
    merge = (struct lp_merge){.recorder = lp_recorder_new(-1)};
    merge.model = lp_recorder_model(merge.recorder);
    story_add_stacks(&lp_recorder_model(merge.recorder)->names);
    lp_recorder_put(merge.recorder, &THREAD(0, 1));
}

static void end(void) {
    lp_blocks_end_image(&merge, &merged, now);
    lp_blocks_free(&merge);
    lp_recorder_close(merge.recorder, NULL);
}

static void take(struct lp_long_block block, uint32_t stack) {
    struct lp_block_news *news = lp_alloc(sizeof *news);
    *news = (struct lp_block_news){block, stack, HEAP};
    lp_take_block(&merge, &thread, &(struct lp_item){now += LP_MS, (uintptr_t)news});
}

static void allocate(uint64_t address, uint32_t stack) {
    take((struct lp_long_block){.address = address, .size = 50, .bytes = 1000}, stack);
}

static void release(uint64_t address, uint8_t flags) {
    take((struct lp_long_block){address, .old_size = 50, .flags = flags}, 0);
}

static void collect(uint8_t flags) {
    lp_take_collection(&merge, &thread,
                       &(struct lp_item){now += LP_MS, .small = flags, .stack = 1, .global = HEAP});
}

static uint64_t live(uint32_t stack) {
    return stack < merge.model->live.count ? merge.model->live.items[stack] : 0;
}

TEST(an_unjudged_block_counts_by_the_share_that_has_survived) {
    begin();
    for (uint64_t address = 16; address <= 64; address += 16) allocate(address, IN_WORKER);
    for (uint64_t address = 16; address <= 48; address += 16) release(address, LP_BLOCK_SWEPT);
    collect(AT_ONCE);
    ck_assert_uint_eq(live(IN_WORKER), 1000);
    allocate(80, IN_WORKER);
    ck_assert_uint_eq(live(IN_WORKER), 1250);
    collect(LP_CYCLE_MAJOR); /* in steps, and so it may have begun before that block was made */
    ck_assert_uint_eq(live(IN_WORKER), 1250);
    collect(LP_CYCLE_MAJOR);
    ck_assert_uint_eq(live(IN_WORKER), 2000);
    end();
}

TEST(a_block_that_moves_keeps_the_samples_of_all_who_grew_it) {
    begin();
    allocate(16, IN_WORKER);
    take((struct lp_long_block){16, 32, 50, 100, 3000}, IN_RECEIVE);
    take((struct lp_long_block){32, 48, 100, 25}, 0);
    ck_assert_uint_eq(live(IN_WORKER), 250);
    ck_assert_uint_eq(live(IN_RECEIVE), 750);
    release(16, 0);
    ck_assert_uint_eq(live(IN_WORKER), 250);
    release(48, 0);
    ck_assert_uint_eq(live(IN_WORKER) + live(IN_RECEIVE), 0);
    end();
}

TEST(a_block_whose_freeing_was_lost_gives_way_to_the_next_at_its_address) {
    begin();
    allocate(16, IN_WORKER);
    allocate(16, IN_RECEIVE);
    ck_assert_uint_eq(live(IN_WORKER), 0);
    ck_assert_uint_eq(live(IN_RECEIVE), 1000);
    end();
}

TEST(a_closed_state_stays_live_until_lua_allocates_again) {
    begin();
    allocate(16, IN_WORKER);
    release(16, LP_BLOCK_CLOSING);
    ck_assert_uint_eq(live(IN_WORKER), 1000);
    allocate(32, IN_RECEIVE);
    ck_assert_uint_eq(live(IN_WORKER), 0);
    end();
}

TEST(an_ended_process_stays_live_for_a_second) {
    begin();
    allocate(16, IN_WORKER);
    lp_blocks_end_image(&merge, &merged, now);
    allocate(16, IN_RECEIVE);
    ck_assert_uint_eq(live(IN_WORKER), 1000);
    now += LP_SECOND;
    allocate(32, IN_RECEIVE);
    ck_assert_uint_eq(live(IN_WORKER), 0);
    end();
}
