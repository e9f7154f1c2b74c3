#include "src/lua/traces.h"

#include "src/lua/trace_code.h"
#include "src/lua/trace_path.h"

#define TABLE_FROM 512 /* the compiler's state follows the global state, and has the table */
#define TABLE_TO 2048
#define MAX_TRACES 65536
#define MAX_COPY_SEARCH 4096
#define MAX_READS 200000 /* for one place; a usual one takes about a thousand */

_Static_assert(LP_MAX_PATH_DEPTH <= LP_MAX_INLINED, "a place holds a path's frames");

/* The pointer to the table is followed by the first free number and the table's size. */
static struct lp_traces table_at(const struct lp_lua_layout *layout, struct lp_memory *memory,
                                 uint64_t field) {
    uint64_t numbers = lp_peek(memory, field + 8, 8), size = numbers >> 32;
    bool fits = size <= MAX_TRACES && (uint32_t)numbers <= size;
    return (struct lp_traces){layout, memory, lp_peek(memory, field, 8), fits ? size : 0};
}

static bool has_a_trace(const struct lp_traces *traces) {
    struct lp_trace trace;
    if (traces->table < MAX_TRACES) return false;
    for (uint32_t number = 1; number < traces->size && number < 64; number++)
        if (lp_trace_numbered(traces, number, &trace)) return true;
    return false;
}

struct lp_traces lp_traces_of(const struct lp_lua_layout *layout, struct lp_memory *memory,
                              uint64_t global, uint16_t *offset) {
    for (unsigned at = TABLE_FROM; !*offset && at < TABLE_TO; at += 8) {
        struct lp_traces traces = table_at(layout, memory, global + at);
        if (has_a_trace(&traces)) *offset = (uint16_t)at;
    }
    return *offset ? table_at(layout, memory, global + *offset)
                   : (struct lp_traces){layout, memory, 0, 0};
}

bool lp_trace_holding(const struct lp_traces *traces, uint64_t address, uint32_t likely,
                      struct lp_trace *trace) {
    if (lp_trace_numbered(traces, likely, trace) && lp_trace_holds(trace, address)) return true;
    for (uint32_t number = 1; number < traces->size; number++)
        if (lp_trace_numbered(traces, number, trace) && lp_trace_holds(trace, address)) return true;
    return false;
}

/* The last snapshot that starts at or before a ref, or an offset in the machine code. */
static uint32_t find_snapshot(struct lp_trace_view view, uint32_t position, bool is_ref) {
    uint32_t low = 0, high = view.trace->snapshot_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        struct lp_snapshot snapshot = lp_snapshot_at(view, middle);
        if ((is_ref ? snapshot.ref : snapshot.code_offset) <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* A loop's IR has its first round, then LOOP, then a copy of what changes between rounds. */
static uint32_t loop_of(struct lp_trace_view view) {
    for (uint32_t ref = LP_IR_FIRST; ref < view.trace->end; ref++)
        if (lp_ir_at(view, ref).op == LP_IR_LOOP) return ref;
    return 0;
}

/* A copy has the same operand, or a copy of it, or a value from the round before. */
static bool may_be_copy(struct lp_trace_view view, uint32_t loop, uint32_t copy, uint32_t ref,
                        int depth) {
    if (copy == ref) return true;
    if (copy < LP_IR_FIRST || ref < LP_IR_FIRST) return false;
    if (copy < loop) return copy > ref;
    struct lp_ir a = lp_ir_at(view, copy), b = lp_ir_at(view, ref);
    if (a.op != b.op) return depth && b.op >= LP_IR_ALOAD && b.op <= LP_IR_ALEN;
    return depth == 3 ||
           (may_be_copy(view, loop, a.left, b.left, depth + 1) &&
            may_be_copy(view, loop, a.right, b.right, depth + 1)) ||
           (a.op <= LP_IR_MULOV && may_be_copy(view, loop, a.left, b.right, depth + 1) &&
            may_be_copy(view, loop, a.right, b.left, depth + 1));
}

/* Where the first round has the stretch that a snapshot of the loop's copy starts with. */
static uint32_t original_stretch(struct lp_trace_view view, uint32_t loop, uint32_t number) {
    uint32_t last = find_snapshot(view, loop, true), original = 0;
    for (uint32_t copy = last + 1; copy <= number; copy++) {
        struct lp_snapshot wanted = lp_snapshot_at(view, copy), tried;
        do tried = lp_snapshot_at(view, ++original);
        while (original < last && (tried.pc != wanted.pc || tried.base != wanted.base));
        if (original >= last) return LP_IR_FIRST;
    }
    return lp_snapshot_at(view, original).ref;
}

/* The first round is the whole story of the bytecode, so an instruction of the copy is looked up
 * there. One that has no original, such as a conversion, goes with the one before it. */
static uint32_t original_of(struct lp_trace_view view, uint32_t ref, bool *exact) {
    uint32_t loop = loop_of(view);
    if (!loop || ref < loop) return ref;
    uint32_t number = find_snapshot(view, ref, true), first = lp_snapshot_at(view, number).ref;
    uint32_t next = original_stretch(view, loop, number), found = next, left = MAX_COPY_SEARCH;
    bool is_found = false;
    for (uint32_t copy = first > loop ? first : loop + 1; copy <= ref; copy++) {
        uint32_t at = next;
        for (; at < loop && left && !may_be_copy(view, loop, copy, at, 0); at++) left--;
        is_found = at < loop && left;
        if (is_found) next = (found = at) + 1;
    }
    *exact &= is_found;
    return ref == loop ? loop - 1 : found;
}

static struct lp_lua_frame frame_of(const struct lp_traces *traces, struct lp_path_frame frame) {
    if (frame.function.closure && !frame.function.code)
        return lp_jit_function(traces->layout, traces->memory, frame.function.closure);
    return (struct lp_lua_frame){LP_FRAME_LUA, frame.function.closure, frame.pc, 0, 0};
}

/* A frame whose function is unknown is left out, with those that it called. */
static bool place_ref(struct lp_trace_view view, uint32_t ref, bool allocates,
                      struct lp_alignment *alignment, struct lp_trace_place *place) {
    struct lp_path_stack stack;
    ref = original_of(view, ref, &place->exact);
    struct lp_path_query query = {find_snapshot(view, ref, true), ref, allocates};
    if (!lp_trace_stack_at(view, query, alignment, &stack, &place->exact)) return false;
    for (place->count = 1; place->count < stack.depth; place->count++)
        if (!stack.frames[place->count].function.closure) break;
    place->exact &= place->count == stack.depth;
    place->replaces_base = stack.replaces_base;
    for (unsigned i = 0; i < place->count; i++)
        place->frames[place->count - 1 - i] = frame_of(view.traces, stack.frames[i]);
    return true;
}

static bool may_allocate(struct lp_ir ir) {
    return lp_ir_calls(ir) && !lp_ir_is_dropped(ir) && ir.op != LP_IR_CALLN &&
           (ir.op == LP_IR_NEWREF || ir.op >= LP_IR_SNEW);
}

static uint32_t nearest_allocation(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                                   uint32_t ref) {
    for (uint32_t distance = 0; snapshot->ref + distance < snapshot->end; distance++) {
        if (ref + distance < snapshot->end && may_allocate(lp_ir_at(view, ref + distance)))
            return ref + distance;
        if (ref >= snapshot->ref + distance && may_allocate(lp_ir_at(view, ref - distance)))
            return ref - distance;
    }
    return 0;
}

static bool place_address(struct lp_trace_view view, uint64_t address, bool allocates,
                          struct lp_trace_place *place) {
    struct lp_alignment alignment;
    if (!view.trace->snapshot_count || !lp_trace_holds(view.trace, address)) return false;
    uint32_t offset = address - view.trace->code - (address > view.trace->code);
    struct lp_snapshot snapshot = lp_snapshot_at(view, find_snapshot(view, offset, false));
    if (offset < snapshot.code_offset || offset >= snapshot.code_end) return false;
    place->exact = true;
    uint32_t ref = lp_trace_ref_at(view, &snapshot, offset, &alignment, &place->exact);
    uint32_t allocation = allocates ? nearest_allocation(view, &snapshot, ref) : ref;
    place->exact &= allocation == ref;
    return place_ref(view, allocation ? allocation : ref, allocates && allocation, &alignment,
                     place);
}

/* Memory that fails after so many reads, which bounds the work on any trace, real or not. */
struct rationed {
    struct lp_memory memory, *inner;
    uint32_t reads;
    struct lp_traces traces;
};

static bool read_rationed(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    struct rationed *rationed = (struct rationed *)memory;
    if (rationed->reads == MAX_READS) return false;
    rationed->reads++;
    return rationed->inner->read(rationed->inner, address, out, size);
}

static struct lp_trace_view ration(struct rationed *rationed, const struct lp_traces *traces,
                                   const struct lp_trace *trace) {
    *rationed = (struct rationed){{read_rationed}, traces->memory, 0, *traces};
    rationed->traces.memory = &rationed->memory;
    return (struct lp_trace_view){&rationed->traces, trace};
}

bool lp_trace_place(const struct lp_traces *traces, const struct lp_trace *trace, uint64_t address,
                    struct lp_trace_place *place) {
    struct rationed rationed;
    return place_address(ration(&rationed, traces, trace), address, false, place) &&
           rationed.reads < MAX_READS;
}

bool lp_trace_allocation(const struct lp_traces *traces, const struct lp_trace *trace,
                         uint64_t address, struct lp_trace_place *place) {
    struct rationed rationed;
    return place_address(ration(&rationed, traces, trace), address, true, place) &&
           rationed.reads < MAX_READS;
}

/* Roughly in cycles. A new key is dear because of the rehashes that it brings. */
static uint32_t cost_of(struct lp_ir ir) {
    if (lp_ir_is_dropped(ir) || (ir.op >= LP_IR_NOP && ir.op <= LP_IR_RENAME)) return 0;
    if (ir.op == LP_IR_NEWREF) return 150;
    if (lp_ir_calls(ir)) return ir.op == LP_IR_ALEN || ir.op == LP_IR_BUFPUT ? 15 : 60;
    return ir.op == LP_IR_DIV || ir.op == LP_IR_FPMATH || ir.op == LP_IR_HREF ? 8 : 1;
}

bool lp_trace_guess(const struct lp_traces *traces, const struct lp_trace *trace, uint32_t random,
                    struct lp_trace_place *place) {
    struct rationed rationed;
    struct lp_trace_view view = ration(&rationed, traces, trace);
    struct lp_alignment alignment;
    if (!trace->snapshot_count) return false;
    uint32_t loop = loop_of(view), ref = loop ? loop : lp_snapshot_at(view, 0).ref;
    uint64_t total = 0;
    for (uint32_t at = ref; at < trace->end; at++) total += cost_of(lp_ir_at(view, at));
    int64_t left = total ? (int64_t)(random % total) : -1;
    while (ref + 1 < trace->end && (left -= cost_of(lp_ir_at(view, ref))) >= 0) ref++;
    place->exact = false;
    return place_ref(view, ref, false, &alignment, place) && rationed.reads < MAX_READS;
}

static bool has_pc(const struct lp_traces *traces, uint64_t closure, uint64_t pc) {
    struct lp_trace_function function = lp_trace_closure((struct lp_trace_view){traces}, closure);
    return pc - 4 - function.code < UINT64_C(4) * function.code_size;
}

bool lp_trace_join(const struct lp_traces *traces, struct lp_trace_place *place,
                   struct lp_lua_walk *walk) {
    struct lp_lua_frame *base = &place->frames[place->count - 1];
    struct lp_lua_walk callers = *walk;
    struct lp_lua_frame real = lp_jit_step(traces->layout, traces->memory, &callers);
    if (real.kind != LP_FRAME_LUA) return false;
    if (has_pc(traces, real.function, base->pc))
        base->function = real.function;
    else if (!place->replaces_base || !base->function)
        return false;
    callers.depth += place->count;
    *walk = callers;
    return true;
}
