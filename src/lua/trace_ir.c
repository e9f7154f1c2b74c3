#include "src/lua/trace_ir.h"

#include "src/arch/processor.h"

#define BASE_REF (LP_IR_FIRST - 1) /* its left operand is the parent of a side trace */
#define MAX_ANCESTORS 16
#define SNAPSHOT_SIZE UINT64_C(12)

enum { ENTRY_FRAME = 0x10000, LINK_TO_INTERPRETER = 6 };
enum { NO_REGISTER = 0x80, SUNK = 0xfd, SINKS = 0xfe };

/* Offsets in a GCtrace. The other fields follow these. */
struct trace_fields {
    uint8_t snapshot_count, end, ir, code_size;
};

static uint64_t field(const uint8_t *bytes, size_t offset, size_t size) {
    return lp_peek(NULL, (uintptr_t)bytes + offset, size);
}

/* The IR, the snapshots and their entries lie one after the other, which proves their sizes. */
static bool has_known_snapshots(struct lp_trace_view view) {
    const struct lp_trace *trace = view.trace;
    return trace->first_constant < BASE_REF && trace->end > BASE_REF && trace->end <= UINT16_MAX &&
           trace->snapshots == trace->ir + UINT64_C(8) * trace->end &&
           trace->entries == trace->snapshots + SNAPSHOT_SIZE * trace->snapshot_count &&
           lp_ir_at(view, BASE_REF).op == LP_IR_BASE &&
           lp_peek(view.traces->memory, trace->snapshots + 6, 2) == 0;
}

bool lp_trace_numbered(const struct lp_traces *traces, uint32_t number, struct lp_trace *trace) {
    const struct lp_lua_layout *layout = traces->layout;
    size_t reference = layout->reference;
    struct trace_fields at = reference == 8 ? (struct trace_fields){10, 12, 32, 84}
                                            : (struct trace_fields){6, 8, 16, 60};
    uint8_t bytes[120];
    if (!number || number >= traces->size) return false;
    uint64_t address = lp_lua_reference(layout, traces->memory, traces->table + number * reference);
    if (!address || !traces->memory->read(traces->memory, address, bytes, sizeof bytes) ||
        bytes[lp_lua_type_offset(layout)] != LP_JIT_TRACE ||
        field(bytes, at.code_size + 20, 2) != number)
        return false;
    *trace = (struct lp_trace){
        .address = address,
        .code = field(bytes, at.code_size + 4, 8),
        .code_size = field(bytes, at.code_size, 4),
        .frame_size = LP_LUAJIT_FRAME_SIZE + field(bytes, at.code_size + 18, 2),
        .start_proto = field(bytes, at.ir + 32, reference),
        .start_pc = field(bytes, at.ir + 32 + reference, reference),
        .start_word = field(bytes, at.code_size - 4, 4),
        .number = number,
        .only_leaves = field(bytes, at.code_size + 24, 2) != 0 /* its root */ &&
                       bytes[at.code_size + 32] == LINK_TO_INTERPRETER &&
                       field(bytes, at.snapshot_count, 2) <= 2,
        .ir = field(bytes, at.ir, 8),
        .snapshots = field(bytes, at.ir + 16, 8),
        .entries = field(bytes, at.ir + 24, 8),
        .first_constant = field(bytes, at.ir + 8, 4),
        .end = field(bytes, at.end, 4),
        .snapshot_count = field(bytes, at.snapshot_count, 2),
        .entry_count = field(bytes, at.ir + 12, 4),
    };
    if (!has_known_snapshots((struct lp_trace_view){traces, trace})) trace->snapshot_count = 0;
    return trace->code_size < 1 << 20;
}

struct lp_ir lp_ir_at(struct lp_trace_view view, uint32_t ref) {
    struct lp_memory *memory = view.traces->memory;
    struct lp_ir ir;
    bool is_read = ref >= view.trace->first_constant && ref < view.trace->end &&
                   memory->read(memory, view.trace->ir + UINT64_C(8) * ref, &ir, sizeof ir);
    return is_read ? ir : (struct lp_ir){.op = LP_IR_NOP};
}

/* A constant of 64 bits lies in the place of the next instruction. */
static uint64_t pointer_address(struct lp_trace_view view, uint32_t ref) {
    return view.trace->ir + UINT64_C(8) * (ref + (view.traces->layout->reference == 8));
}

static bool holds_pointer(struct lp_ir ir) {
    return ir.op >= LP_IR_KGC && ir.op <= LP_IR_KKPTR;
}

uint64_t lp_ir_object(struct lp_trace_view view, uint32_t ref) {
    if (ref >= BASE_REF || !holds_pointer(lp_ir_at(view, ref))) return 0;
    return lp_lua_reference(view.traces->layout, view.traces->memory, pointer_address(view, ref));
}

uint64_t lp_ir_key(struct lp_trace_view view, struct lp_ir access) {
    if (access.op != LP_IR_HLOAD && access.op != LP_IR_HSTORE) return 0;
    struct lp_ir node = lp_ir_at(view, access.left);
    return lp_ir_object(view,
                        node.op == LP_IR_HREFK ? lp_ir_at(view, node.right).left : node.right);
}

bool lp_ir_is_dropped(struct lp_ir ir) {
    if (ir.machine_register == SUNK || ir.machine_register == SINKS) return true;
    bool has_effect = (ir.op >= LP_IR_ASTORE && ir.op <= LP_IR_XSTORE) || ir.op == LP_IR_NEWREF ||
                      ir.op == LP_IR_CALLS || ir.op == LP_IR_CALLXS;
    bool is_check = ir.type & LP_IR_GUARD && (ir.op < LP_IR_ADDOV || ir.op > LP_IR_MULOV) &&
                    (ir.op < LP_IR_SNEW || ir.op > LP_IR_BUFSTR) && ir.op < LP_IR_CALLN;
    return !has_effect && !is_check && ir.machine_register & NO_REGISTER && !ir.spill;
}

static struct lp_trace_function of_proto(struct lp_trace_view view, uint64_t proto) {
    const struct lp_lua_layout *layout = view.traces->layout;
    struct lp_memory *memory = view.traces->memory;
    if (lp_lua_object_type(layout, memory, proto) != LP_JIT_PROTO)
        return (struct lp_trace_function){0};
    return (struct lp_trace_function){0, proto + layout->proto[LP_P_CODE],
                                      lp_peek(memory, proto + layout->proto[LP_P_CODE_SIZE], 4)};
}

struct lp_trace_function lp_trace_closure(struct lp_trace_view view, uint64_t closure) {
    const struct lp_lua_layout *layout = view.traces->layout;
    struct lp_memory *memory = view.traces->memory;
    enum lp_frame_kind kind =
        closure ? lp_jit_function(layout, memory, closure).kind : LP_FRAME_BAD;
    struct lp_trace_function function = {0};
    if (kind == LP_FRAME_LUA)
        function = of_proto(view, lp_lua_reference(layout, memory, closure + layout->closure) -
                                      layout->proto[LP_P_CODE]);
    if (kind != LP_FRAME_BAD) function.closure = closure;
    return function;
}

/* For a prototype with many closures the trace holds a pointer to the code, as each closure does.
 */
static struct lp_trace_function of_constant(struct lp_trace_view view, uint32_t ref) {
    const struct lp_lua_layout *layout = view.traces->layout;
    uint64_t object = lp_ir_object(view, ref);
    if (!object) return (struct lp_trace_function){0};
    struct lp_ir ir = lp_ir_at(view, ref);
    if (ir.op == LP_IR_KGC && (ir.type & LP_IR_TYPE) == LP_IR_FUNCTION)
        return lp_trace_closure(view, object);
    if (ir.op == LP_IR_KGC) return of_proto(view, object);
    /* The prototype is a constant too, and was added next. */
    uint64_t proto = object - layout->proto[LP_P_CODE];
    if (lp_ir_object(view, ref - layout->reference / 4) != proto)
        return (struct lp_trace_function){0};
    struct lp_trace_function function = of_proto(view, proto);
    function.closure = pointer_address(view, ref) - layout->closure;
    function.is_stand_in = true;
    return function;
}

struct lp_trace_function lp_ir_callee(struct lp_trace_view view, uint32_t ref, uint32_t *checked) {
    struct lp_ir ir = lp_ir_at(view, ref);
    if (ir.op != LP_IR_EQ) return (struct lp_trace_function){0};
    struct lp_trace_function function = of_constant(view, ir.right);
    *checked = function.is_stand_in ? lp_ir_at(view, ir.left).left : ir.left;
    return function;
}

static void keep_if_at(struct lp_trace_function *best, struct lp_trace_function function,
                       uint64_t pc) {
    if (pc - function.code < UINT64_C(4) * function.code_size && !best->closure) *best = function;
}

struct lp_trace_function lp_trace_function_at(struct lp_trace_view view, uint64_t pc) {
    struct lp_trace_function best = {0};
    struct lp_trace trace = *view.trace;
    view.trace = &trace;
    for (int i = 0; i < MAX_ANCESTORS && trace.snapshot_count; i++) {
        keep_if_at(&best, of_proto(view, trace.start_proto), pc);
        for (uint32_t ref = trace.first_constant; ref < BASE_REF && !best.closure; ref++) {
            struct lp_ir ir = lp_ir_at(view, ref);
            if (holds_pointer(ir)) keep_if_at(&best, of_constant(view, ref), pc);
            ref += ir.op == LP_IR_KNUM || ir.op == LP_IR_KINT64 ||
                   (holds_pointer(ir) && view.traces->layout->reference == 8);
        }
        if (best.closure || !lp_trace_numbered(view.traces, lp_ir_at(view, BASE_REF).left, &trace))
            break;
    }
    return best;
}

/* An entry is slot:8 flags:8 ref:16. */
static uint32_t entry_at(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint64_t i) {
    return lp_peek(view.traces->memory, snapshot->entries + 4 * i, 4);
}

static uint32_t entry_of(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t slot) {
    for (uint32_t i = 0; i < snapshot->entry_count; i++) {
        uint32_t entry = entry_at(view, snapshot, i);
        if (entry >> 24 >= slot) return entry >> 24 == slot ? entry : 0;
    }
    return 0;
}

uint32_t lp_snapshot_slot(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                          uint32_t slot) {
    return entry_of(view, snapshot, slot) & UINT16_MAX;
}

bool lp_snapshot_replaces_base(struct lp_trace_view view, const struct lp_snapshot *snapshot) {
    return entry_of(view, snapshot, lp_trace_base_slot(view) - 1) & ENTRY_FRAME;
}

/* The pc follows the entries. With GC64 its lowest byte is the base. */
static void read_position(struct lp_trace_view view, struct lp_snapshot *snapshot) {
    const struct lp_lua_layout *layout = view.traces->layout;
    uint64_t word = lp_lua_reference(layout, view.traces->memory,
                                     snapshot->entries + UINT64_C(4) * snapshot->entry_count);
    snapshot->pc = layout->reference == 8 ? word >> 8 : word;
    snapshot->base = layout->reference == 8 ? (word & UINT8_MAX) + 2 : 1;
    for (uint32_t i = 0; layout->reference == 4 && i < snapshot->entry_count; i++) {
        uint32_t entry = entry_at(view, snapshot, i);
        if (entry & ENTRY_FRAME) snapshot->base = (entry >> 24) + 1;
    }
}

/* A snapshot is {u32 first entry, u16 ref, u16 code offset, u8 slots, u8 top, u8 entries, u8}. */
struct lp_snapshot lp_snapshot_at(struct lp_trace_view view, uint32_t number) {
    const struct lp_trace *trace = view.trace;
    struct lp_memory *memory = view.traces->memory;
    uint64_t address = trace->snapshots + SNAPSHOT_SIZE * number;
    uint64_t own = lp_peek(memory, address, 8), next = lp_peek(memory, address + SNAPSHOT_SIZE, 8);
    bool is_last = number + 1 >= trace->snapshot_count;
    struct lp_snapshot snapshot = {
        .ref = (uint16_t)(own >> 32),
        .end = is_last ? trace->end : (uint16_t)(next >> 32),
        .code_offset = LP_LUAJIT_CODE_UNIT * (own >> 48),
        .code_end = is_last ? trace->code_size : LP_LUAJIT_CODE_UNIT * (next >> 48),
        .entries = trace->entries + UINT64_C(4) * (uint32_t)own,
        .links_end = trace->entries + UINT64_C(4) * (is_last ? trace->entry_count : (uint32_t)next),
        .entry_count = lp_peek(memory, address + 10, 1),
    };
    read_position(view, &snapshot);
    return snapshot;
}

/* With GC64 a link is a constant in its slot. Otherwise the links follow the pc, in order. */
static uint64_t take_link(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                          struct lp_snapshot_frame *frame, uint32_t slot) {
    struct lp_memory *memory = view.traces->memory;
    if (view.traces->layout->reference == 4) {
        uint64_t at =
            snapshot->entries + UINT64_C(4) * (snapshot->entry_count + ++frame->links_read);
        return at < snapshot->links_end ? lp_peek(memory, at, 4) : 0;
    }
    uint32_t ref = lp_snapshot_slot(view, snapshot, slot);
    return lp_ir_at(view, ref).op == LP_IR_KNUM ? lp_peek(memory, pointer_address(view, ref), 8)
                                                : 0;
}

bool lp_snapshot_caller(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                        struct lp_snapshot_frame *frame) {
    uint32_t lowest = lp_trace_base_slot(view);
    struct lp_snapshot_frame caller = *frame;
    while (caller.base > lowest) {
        uint64_t link = take_link(view, snapshot, &caller, caller.base - 1);
        uint64_t slots =
            link ? lp_jit_link_distance(view.traces->layout, view.traces->memory, link) / 8 : 0;
        if (!slots || slots > caller.base - lowest) return false;
        caller.pc = link & LP_LINK_NOT_LUA ? 0 : link;
        if ((link & LP_LINK_TYPE) == LP_LINK_CONTINUATION)
            caller.pc = take_link(view, snapshot, &caller, caller.base - 1 - lowest);
        caller.base -= slots;
        if ((link & LP_LINK_TYPE) == LP_LINK_VARARG) continue; /* the same function again */
        *frame = caller;
        return true;
    }
    frame->base = caller.base;
    return false;
}
