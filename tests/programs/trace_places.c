/* trace_places.c: runs a script on LuaJIT, and prints its stack as src/lua/traces.h gives it, for
 * each call of `mark` through the FFI and each allocation that compiled code makes.
 *
 * A line is "mark N" or "alloc BYTES", then "exact" or "estimate", then the lines of the frames,
 * innermost first. A second argument N adds "guess" lines for each trace that calls `mark(N)`.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>
#include <unwind.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#include "src/lua/fit.h"
#include "src/lua/function.h"
#include "src/lua/running.h"
#include "src/lua/traces.h"

#define GUESSES 200
#ifndef DAMAGED_TRIES
#define DAMAGED_TRIES 5
#endif

static uint64_t readable_pages[1024]; /* while the script stands still */

static bool read_own(struct lp_memory *unused, uint64_t address, void *out, size_t size) {
    struct iovec here = {out, size}, there = {(void *)address, size};
    uint64_t page = address >> 12, *known = &readable_pages[page % 1024];
    (void)unused;
    if (page && *known == page && (address + size - 1) >> 12 == page)
        return memcpy(out, there.iov_base, size);
    if (process_vm_readv(getpid(), &here, 1, &there, 1, 0) != (ssize_t)size) return false;
    *known = page;
    return true;
}

static struct lp_memory memory = {read_own};
static struct lp_lua_layout layout;
static struct lp_jit_offsets offsets;
static uint64_t state;
static long guessed;
static lua_Alloc allocate;

static void print_frame(struct lp_lua_frame frame) {
    struct lp_lua_function function;
    if (frame.kind != LP_FRAME_LUA)
        printf(frame.kind == LP_FRAME_C ? " C" : " ?");
    else if (!lp_lua_function(&layout, &memory, frame.function, &function))
        printf(" ?");
    else
        printf(" %d",
               lp_lua_line(&layout, &memory, &function, lp_lua_position(&function, frame.pc)));
}

static void print_stack(const struct lp_traces *traces, struct lp_trace_place *place) {
    struct lp_lua_walk walk = lp_jit_position(&layout, &memory, &offsets, state).walk;
    if (!place || !lp_trace_join(traces, place, &walk)) {
        puts(" declined");
        return;
    }
    printf(place->exact ? " exact" : " estimate");
    for (unsigned i = 0; i < place->count; i++) print_frame(place->frames[i]);
    for (struct lp_lua_frame frame;
         (frame = lp_lua_next_frame(&layout, &memory, state, &walk)).kind;)
        print_frame(frame);
    puts("");
}

struct search {
    struct lp_trace trace;
    uint64_t address, stack_pointer;
};

static _Unwind_Reason_Code find_trace(struct _Unwind_Context *context, void *data) {
    struct search *search = data;
    if (!lp_trace_holds(&search->trace, _Unwind_GetIP(context))) return _URC_NO_REASON;
    search->address = _Unwind_GetIP(context);
    search->stack_pointer = _Unwind_GetCFA(context);
    return _URC_END_OF_STACK;
}

static bool is_new(uint64_t key) {
    static uint64_t seen[1 << 16];
    uint64_t *slot = &seen[key >> 48];
    bool is_new = *slot != key;
    *slot = key;
    return is_new;
}

/* The interpreter's C frame holds the state 64 bytes below its CFA, and the trace shares it. */
static void check_frame_size(const struct search *search) {
    if (lp_peek(&memory, search->stack_pointer + search->trace.frame_size - 64, 8) != state)
        abort();
}

/* Memory in which one read in 64 has a wrong bit, as when a trace is freed under a reader. */
static bool read_damaged(struct lp_memory *unused, uint64_t address, void *out, size_t size) {
    static uint64_t random;
    if (!read_own(unused, address, out, size)) return false;
    random = lp_mix(random, 1) ^ random >> 29;
    if (random >> 58 == 0) ((uint8_t *)out)[(random >> 32) % size] ^= 1 << (random >> 24) % 8;
    return true;
}

static void check_damage(struct lp_traces traces, const struct search *search) {
    struct lp_trace trace;
    struct lp_trace_place place;
    traces.memory = &(struct lp_memory){read_damaged};
    for (int i = 0; i < DAMAGED_TRIES; i++)
        if (lp_trace_numbered(&traces, search->trace.number, &trace) &&
            lp_trace_place(&traces, &trace, search->address, &place) &&
            place.count - 1 >= LP_MAX_INLINED)
            abort();
}

static void report(bool allocates, long number) {
    uint64_t global = lp_lua_global(&layout, NULL, state);
    int32_t running = lp_peek_int(NULL, global + offsets.vm_state);
    struct search search = {0};
    struct lp_trace_place place;
    if (running <= 0) return;
    memset(readable_pages, 0, sizeof readable_pages);
    struct lp_traces traces = lp_traces_of(&layout, &memory, global, &offsets.traces);
    if (!lp_trace_numbered(&traces, running, &search.trace)) abort();
    _Unwind_Backtrace(find_trace, &search);
    if (!search.address || !is_new(lp_mix(search.address, number))) return;
    if (!lp_trace_holding(&traces, search.address, 0, &search.trace)) abort();
    check_frame_size(&search);
    check_damage(traces, &search);
    for (uint32_t i = 0; !allocates && number == guessed && i < GUESSES; i++) {
        printf("guess %ld", number);
        bool found = lp_trace_guess(&traces, &search.trace, lp_mix(i, 1) >> 32, &place);
        print_stack(&traces, found ? &place : NULL);
    }
    printf("%s %ld", allocates ? "alloc" : "mark", number);
    bool found = (allocates ? lp_trace_allocation : lp_trace_place)(&traces, &search.trace,
                                                                    search.address, &place);
    print_stack(&traces, found ? &place : NULL);
}

int mark(int number) {
    report(false, number);
    return number;
}

static void *watch(void *data, void *block, size_t old_size, size_t size) {
    if (size > old_size) report(true, (long)size);
    return allocate(data, block, old_size, size);
}

static int start(lua_State *L) {
    void *data;
    state = (uintptr_t)L;
    layout = lp_lua_stock_layout(LP_LUA_JIT, 0);
    lp_lua_fit(&layout, &memory, state, false);
    offsets = lp_jit_offsets_of(&layout, &memory, state);
    allocate = lua_getallocf(L, &data);
    lua_setallocf(L, watch, data);
    lua_call(L, 0, 0);
    lua_setallocf(L, allocate, data);
    return 0;
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    guessed = argc > 2 ? atol(argv[2]) : 0;
    luaL_openlibs(L);
    lua_pushcfunction(L, start);
    if (!luaL_loadfile(L, argv[1]) && !lua_pcall(L, 1, 0, 0)) return 0;
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    return 1;
}
