/* Freed lua_State addresses are poisoned and then reused, so the profiler must
 * never touch a collected coroutine or closed state, nor confuse it with a new one. */
#include "common.h"

#define SLOT_SIZE 8192
#define SLOTS 1024
#define POISON 0xA5

static _Alignas(16) unsigned char pool[SLOTS][SLOT_SIZE];
static void *free_slots[SLOTS];
static size_t free_count;

static void release(void *slot) {
    free_slots[free_count++] = memset(slot, POISON, SLOT_SIZE);
}

static void *pool_alloc(void *unused, void *slot, size_t old_size, size_t size) {
    (void)unused, (void)old_size;
    if (size == 0) {
        if (slot) release(slot);
        return NULL;
    }
    if (size > SLOT_SIZE) return NULL;
    if (slot) return slot;
    if (free_count == 0) return NULL;
    unsigned char *fresh = free_slots[--free_count];
    CHECK(fresh[0] == POISON && memcmp(fresh, fresh + 1, SLOT_SIZE - 1) == 0);
    return fresh;
}

static int yield_nothing(lua_State *L) {
    return lua_yield(L, 0);
}

int main(void) {
    int reused = 0;
    for (size_t i = 0; i < SLOTS; i++) release(pool[i]);
    for (int generation = 0; generation < 3; generation++) {
        lua_State *L = new_state(pool_alloc, NULL), *seen[200];
        lua_register(L, "pause", yield_nothing);
        for (size_t i = 0; i < COUNT(seen); i++) {
            seen[i] = new_coroutine(L, "for _ = 1, 2e4 do end pause()");
            CHECK(counted_resume(seen[i], 0) == LUA_YIELD);
            for (size_t j = 0; j < i; j++) reused |= seen[j] == seen[i];
            lua_pop(L, 1);
            lua_gc(L, LUA_GCCOLLECT, 0);
        }
        lua_close(L);
        poll(NULL, 0, 5); /* a wait with no live state to take a stack from */
        for (volatile long i = 0; i < 10000000; i++) {
        }
    }
    printf("address reused: %s, all freed: %s\n", yes_no(reused), yes_no(free_count == SLOTS));
    return 0;
}
