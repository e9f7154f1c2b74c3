#include "src/lua/roots.h"

#include "src/lua/global.h"
#include "src/lua/spin.h"
#include "src/lua/thread.h"
#include "tests/unit/unit.h"

#define BASE UINT64_C(0x70000000)
#define MAIN (BASE + 64)
#define GLOBAL (MAIN + 200)
#define FIRST (BASE + 4096)
#define SPACING UINT64_C(256)
#define OBJECTS 40 /* every fourth is a coroutine */
#define OBJECT(i) (FIRST + (i)*SPACING)

/* A heap of Lua 5.4, as far as its list of objects goes. */
static uint8_t heap[1 << 14];

static bool read_heap(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    (void)memory;
    if (address - BASE > sizeof heap - size) return false;
    memcpy(out, heap + (address - BASE), size);
    return true;
}

static struct lp_memory memory = {read_heap};

static void store(uint64_t address, uint64_t value) {
    memcpy(heap + (address - BASE), &value, sizeof value);
}

/* A host has put `shift` more bytes before the head of the list. */
static void build(unsigned shift) {
    memset(heap, 0, sizeof heap);
    store(MAIN + 8, 8);
    store(MAIN + 24, GLOBAL);
    store(MAIN + 32, MAIN + 96);
    store(GLOBAL + 16, 20000);
    store(GLOBAL + 112 + shift, FIRST);
    store(GLOBAL + 264 + shift, MAIN);
    for (uint64_t i = 0; i < OBJECTS; i++) {
        store(OBJECT(i), i + 1 < OBJECTS ? OBJECT(i + 1) : MAIN);
        store(OBJECT(i) + 8, i % 4 ? 5 : 8);
        store(OBJECT(i) + 24, GLOBAL);
    }
}

static struct lp_lua_layout layout_of(enum lp_lua_family family) {
    struct lp_lua_layout layout = lp_lua_stock_layout(family, 9);
    layout.first_call = 96;
    return layout;
}

/* The number of coroutines, or -1 unless the walk was whole. */
static int count(enum lp_lua_family family) {
    struct lp_lua_layout layout = layout_of(family);
    struct lp_lua_census census = lp_lua_census(&layout, &memory, MAIN);
    int found = 0;
    while (lp_lua_census_next(&layout, &memory, &census)) found++;
    return census.whole ? found : -1;
}

TEST(only_the_main_thread_has_the_signature) {
    build(0);
    for (uint64_t at = 0; at + LP_MAIN_REACH <= sizeof heap; at += 8)
        EXPECT(lp_lua_main_signature(LP_LUA_54, heap + at, BASE + at) ==
                   (BASE + at == MAIN ? GLOBAL : 0),
               "at %d", (int)at);
    EXPECT(!lp_lua_main_signature(LP_LUA_54, heap + 64, MAIN + 8), "a copy is taken for it");
}

TEST(the_bytes_before_a_main_thread_of_55_are_not_one) {
    build(0);
    store(MAIN + 24, BASE);
    store(MAIN - 8, 0x55550008); /* a pointer whose low byte is a thread's type */
    EXPECT(lp_lua_main_signature(LP_LUA_55, heap + 64, MAIN) == BASE, "the thread itself");
    EXPECT(!lp_lua_main_signature(LP_LUA_55, heap + 48, MAIN - 16), "what precedes it");
}

TEST(a_census_finds_a_moved_list) {
    for (unsigned shift = 0; shift <= 64; shift += 8) {
        build(shift);
        EXPECT(count(LP_LUA_54) == OBJECTS / 4, "with %u more bytes", shift);
    }
}

TEST(a_census_knows_when_it_was_cut_short) {
    const uint64_t links[] = {0, 12345, OBJECT(20), OBJECT(3), OBJECT(20) + 128};
    for (size_t i = 0; i < LP_COUNT(links); i++) {
        build(0);
        store(OBJECT(20), links[i]);
        EXPECT(count(LP_LUA_54) == -1, "with link %zu", i);
    }
}

TEST(a_census_passes_an_object_that_is_being_made) {
    build(0);
    store(OBJECT(0) + 8, 0);
    EXPECT(count(LP_LUA_54) == OBJECTS / 4 - 1, "the newest has no type");
}

TEST(a_walk_round_a_circle_of_coroutines_ends) {
    struct lp_lua_layout layout = layout_of(LP_LUA_54);
    struct lp_lua_objects objects = {FIRST, .left = 10};
    size_t found = 0;
    build(0);
    store(FIRST, FIRST);
    store(FIRST + 8, LP_T_THREAD);
    struct lp_lua_global global = lp_lua_global_at(&layout, &memory, GLOBAL);
    while (found <= 10 && lp_lua_next_thread(global, &memory, &objects)) found++;
    ck_assert(found == 10 && !objects.whole);
}

TEST(a_closed_state_is_not_open) {
    struct lp_lua_layout layout = layout_of(LP_LUA_54);
    build(0);
    EXPECT(lp_lua_is_open(&layout, &memory, MAIN), "before closing");
    store(GLOBAL + 16, 1600);
    EXPECT(!lp_lua_is_open(&layout, &memory, MAIN), "after closing");
}

TEST(garbage_is_no_whole_list_and_no_running_coroutine) {
    uint64_t random = 1;
    for (unsigned round = 0; round < 600; round++) {
        for (uint64_t at = BASE; at < BASE + sizeof heap; at += 8) {
            random = lp_mix(random, at);
            store(at, random & 256 ? FIRST + (random >> 32) % 1024 * 8 : 4 + (random >> 32) % 6);
        }
        enum lp_lua_family family = LP_LUA_51 + round % (LP_LUA_FAMILIES - LP_LUA_51);
        struct lp_lua_layout layout = layout_of(family);
        uint64_t inner = lp_lua_resumed_by(&layout, &memory, MAIN);
        EXPECT(!inner || lp_lua_is_active(&layout, &memory, inner), "in round %u", round);
        EXPECT(count(family) == -1, "in round %u", round);
        EXPECT(!lp_lua_silent_loop(&layout, &memory, (struct lp_lua_frame){LP_FRAME_LUA, FIRST}),
               "in round %u", round);
    }
}
