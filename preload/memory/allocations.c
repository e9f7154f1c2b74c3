#include "preload/memory/allocations.h"

#include "preload/core/thread.h"
#include "preload/loader/dynamic.h"
#include "preload/lua/hooks.h"
#include "preload/memory/followed.h"
#include "preload/memory/origin.h"
#include "src/wire/memory.h"

#define IDLE_COUNTDOWN (1 << 20) /* after so many bytes, we look again for a recording */
#define TABLE_TYPE 5

static LP_THREAD_LOCAL struct {
    uint64_t countdown; /* the number of the byte that is sampled next, from 1 */
    uint64_t random;
    uint64_t image;         /* for which those were started */
    uint64_t closing_pause; /* its stamp */
} own;

#ifdef LP_FOR_ATTACHING_TO_MUSL

#define MOST_MODULES 4096 /* that an instruction of aarch64 can name */

static int find_own_module(struct dl_phdr_info *info, size_t size, void *data) {
    struct lp_code_gate *gate = data;
    struct lp_elf elf = lp_loaded_elf(info);
    (void)size;
    if (lp_dynamic_of(&elf).entries != _DYNAMIC || info->dlpi_tls_modid >= MOST_MODULES) return 0;
    const uint64_t *table = *(const uint64_t **)(lp_thread_pointer() + LP_MUSL_MODULES);
    gate->module = (uint16_t)info->dlpi_tls_modid;
    gate->countdown = (int32_t)((uint64_t)&own.countdown - table[gate->module]);
    return 1;
}

/* From 1.1.22, which brought membarrier, musl fills each thread's table as it loads a library. */
static void locate_countdown(struct lp_code_gate *gate) {
    uint64_t bias;
    if (lp_dynamic_in_libc("membarrier", &bias)) dl_iterate_phdr(find_own_module, gate);
}

#else

static void locate_countdown(struct lp_code_gate *gate) {
    gate->countdown = (int32_t)((uint64_t)&own.countdown - lp_thread_pointer());
}

#endif

struct lp_code_gate lp_allocations_gate(void) {
    struct lp_code_gate gate = {(uint64_t)lp_followed_filter, LP_FILTER_SHIFT, LP_FILTER_SIZE - 1};
    locate_countdown(&gate);
    return gate;
}

void lp_allocations_close_in(uint64_t pause_stamp) {
    own.closing_pause = pause_stamp;
}

static uint64_t random_below(uint64_t limit) {
    own.random = own.random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (own.random >> 32) * limit >> 32;
}

/* From half to one and a half times the rate. That is enough that no loop keeps step with it, and
 * the total comes out closer than with intervals of any length. */
static uint64_t next_interval(uint64_t rate) {
    return rate - rate / 2 + random_below(rate / 2 * 2 + 1);
}

/* As if the thread had been counting for ever, so that a short one has its fair chance. The seed
 * depends only on how many threads came before, so a program is sampled alike in each run. */
static void start_counting(uint64_t rate) {
    own.image = lp_self.image;
    own.random = lp_mix(LP_LOAD(lp_session.pool.header->slot_claims), 1);
    uint64_t a = random_below(rate), b = random_below(rate);
    own.countdown = 1 + (random_below(2) ? a / 2 : rate / 2 + (a < b ? a : b));
}

/* Sets the bytes that this call stands for. A block that no interval could span is given exactly.
 */
static void take_sample(struct lp_long_block *call) {
    uint64_t rate = lp_session.memory_rate;
    uint64_t growth = call->size > call->old_size ? call->size - call->old_size : 0;
    if (own.image != lp_self.image) start_counting(rate);
    if (growth >= rate + rate / 2) {
        call->bytes = growth;
        call->flags |= LP_BLOCK_EXACT;
        return;
    }
    for (; own.countdown <= growth; own.countdown += next_interval(rate)) call->bytes += rate;
    own.countdown -= growth;
}

/* A host's allocator may call another that we watch. Only the one that Lua calls counts. */
static bool is_called_by_another(const struct lp_sampled_allocator *allocator, uint64_t first) {
    return first && first != allocator->address && allocator->is_sampled(first);
}

/* Returns the key of the stack's place. */
static uint64_t find_origin(struct lp_long_block *call, const struct lp_hooked_call *caller,
                            const struct lp_sampled_allocator *allocator) {
    struct lp_origin_stack origin = {0};
    if (lp_writer_begin()) {
        origin = lp_origin_of(caller);
        lp_writer_end();
    }
    if (is_called_by_another(allocator, origin.allocator)) call->bytes = 0;
    call->global = origin.global;
    call->stack = (uint16_t)origin.place;
    call->flags |= origin.is_outside_lua ? LP_BLOCK_OUTSIDE_LUA : 0;
    return origin.place ? lp_self.cache[origin.place] : 0;
}

/* The allocator may have waited, and the stack of that wait have taken the place of ours. */
static void record(struct lp_long_block *call, uint64_t key) {
    if (!lp_thread_ready() || !lp_writer_begin()) return;
    if (call->stack && (!lp_self.cache || lp_self.cache[call->stack] != key)) call->stack = 0;
    if (call->address && !lp_followed_add(call->address)) {
        call->flags |= LP_BLOCK_UNFOLLOWED;
        lp_writer_notice(LP_NOTICE_UNFOLLOWED);
    }
    uint64_t pause = LP_LOAD(lp_self.slot->pause_stamp);
    bool is_closing = lp_is_closing_state || (pause && pause == own.closing_pause);
    call->flags |= (pause ? LP_BLOCK_SWEPT : 0) | (is_closing ? LP_BLOCK_CLOSING : 0);
    lp_write_long(lp_now(), LP_LONG_BLOCK, call, sizeof *call, NULL);
    lp_writer_end();
}

/* For a new block, `old_size` is its type, in the Luas that tell. Those save their pc before they
 * make any object but a table. */
LP_HIDDEN __attribute__((used)) uint64_t
lp_on_allocation(uint64_t data, uint64_t block, uint64_t old_size, uint64_t size,
                 const struct lp_hooked_call *caller, const struct lp_sampled_allocator *allocator);

uint64_t lp_on_allocation(uint64_t data, uint64_t block, uint64_t old_size, uint64_t size,
                          const struct lp_hooked_call *caller,
                          const struct lp_sampled_allocator *allocator) {
    struct lp_long_block call = {block && lp_followed_remove(block) ? block : 0,
                                 .old_size = block ? old_size : 0, .size = size};
    if (!size) {
        if (call.old_address) record(&call, 0);
        return allocator->real(data, block, old_size, size);
    }
    if (!lp_thread_ready() || !lp_session.memory_rate) {
        own.countdown = IDLE_COUNTDOWN;
        return allocator->real(data, block, old_size, size);
    }
    take_sample(&call);
    bool has_saved_pc = !block && old_size && old_size != TABLE_TYPE;
    uint64_t key = call.bytes ? find_origin(&call, has_saved_pc ? NULL : caller, allocator) : 0;
    if (!call.bytes && !call.old_address) return allocator->real(data, block, old_size, size);
    uint64_t result = call.address = allocator->real(data, block, old_size, size);
    if (!result)
        call = (struct lp_long_block){call.old_address, call.old_address, old_size, old_size};
    if (call.address) record(&call, key);
    return result;
}

LP_ENTRY_WITH_CALLER(lp_allocator_entry, lp_on_allocation);
