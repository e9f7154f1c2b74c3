#include "src/lua/trace_path.h"

#include "src/lua/bytecode.h"
#include "src/lua/trace_callees.h"

#define MAX_STEPS 600   /* of one path */
#define MAX_WORK 6000   /* steps of all paths */
#define MAX_CHOICES 32  /* in one path */
#define MAX_SEARCH 2048 /* instructions around a branch's target */
#define SLOTS 64
#define IS_VARARG 2          /* in the flags of a prototype */
#define LAST_QUIET_BUILTIN 8 /* assert, type, pairs and the like, which make no calls or sums */

/* What the instruction that finishes a bytecode's work does. The others prepare for the next. */
// clang-format off
enum ir_work {
    NOTHING, COMPARES, CHECKS_CALLEE, RETURNS, ADDS, SUBTRACTS, MULTIPLIES, DIVIDES, NEGATES, LOADS,
    STORES, LOADS_UPVALUE, STORES_UPVALUE, MEASURES, MAKES_TABLE, COPIES_TABLE, MAKES_TEXT,
    SHIFTS_BITS, CALLS_C, WORKS
};
// clang-format on
#define BIT(work) (1u << (work))
#define ARITHMETIC (BIT(ADDS) | BIT(SUBTRACTS) | BIT(MULTIPLIES) | BIT(DIVIDES))

struct code_path {
    struct lp_trace_view view;
    struct lp_snapshot from, to; /* `to.pc` is 0 after the last snapshot */
    struct lp_path_stack *stack;
    struct lp_alignment *alignment;
    struct lp_callees callees;
    uint64_t slots[SLOTS]; /* each from lp_traced_value */
    uint32_t next_return;
    uint32_t choices; /* a bit for each branch, set where it jumps */
    unsigned choice_count, max_choices, steps;
    unsigned last_row; /* it stops at this row */
    bool must_allocate, has_stopped, has_arrived, is_lost;
    bool is_in_wide_step; /* its last row may stand for many instructions of the IR */
};

static enum ir_work work_of(struct lp_ir ir) {
    // clang-format off
    static const uint8_t works[LP_IR_CARG] = {
        [LP_IR_RETF] = RETURNS,
        [LP_IR_ADD] = ADDS, [LP_IR_ADDOV] = ADDS, [LP_IR_SUB] = SUBTRACTS,
        [LP_IR_SUBOV] = SUBTRACTS, [LP_IR_MUL] = MULTIPLIES, [LP_IR_MULOV] = MULTIPLIES,
        [LP_IR_DIV] = DIVIDES, [LP_IR_MOD] = DIVIDES, [LP_IR_POW] = CALLS_C, [LP_IR_NEG] = NEGATES,
        [LP_IR_ABS] = CALLS_C, [LP_IR_LDEXP] = CALLS_C, [LP_IR_MIN] = CALLS_C,
        [LP_IR_MAX] = CALLS_C, [LP_IR_FPMATH] = CALLS_C,
        [LP_IR_ALOAD] = LOADS, [LP_IR_HLOAD] = LOADS, [LP_IR_XLOAD] = LOADS, [LP_IR_VLOAD] = LOADS,
        [LP_IR_ASTORE] = STORES, [LP_IR_HSTORE] = STORES, [LP_IR_XSTORE] = STORES,
        [LP_IR_ULOAD] = LOADS_UPVALUE, [LP_IR_USTORE] = STORES_UPVALUE, [LP_IR_ALEN] = MEASURES,
        [LP_IR_TNEW] = MAKES_TABLE, [LP_IR_TDUP] = COPIES_TABLE, [LP_IR_BUFSTR] = MAKES_TEXT,
        [LP_IR_SNEW] = CALLS_C, [LP_IR_XSNEW] = CALLS_C, [LP_IR_CNEW] = CALLS_C,
        [LP_IR_CNEWI] = CALLS_C, [LP_IR_TOSTR] = CALLS_C, [LP_IR_STRTO] = CALLS_C,
        [LP_IR_CALLN] = CALLS_C, [LP_IR_CALLA] = CALLS_C, [LP_IR_CALLL] = CALLS_C,
        [LP_IR_CALLS] = CALLS_C, [LP_IR_CALLXS] = CALLS_C,
    };
    // clang-format on
    if (ir.op >= LP_IR_BNOT && ir.op <= LP_IR_BROR) return SHIFTS_BITS;
    return ir.op < LP_IR_CARG ? works[ir.op] : NOTHING;
}

static uint8_t key_of_function(struct lp_trace_function function) {
    return lp_alignment_key(lp_trace_identity(function));
}

/* A comparison in the bytecode gets a snapshot of its own, so its guard comes first. */
static void add_columns(struct code_path *path) {
    bool may_compare = true;
    path->alignment->column_count = 0;
    for (uint32_t ref = path->from.ref, checked = 0; ref < path->from.end; ref++) {
        struct lp_ir ir = lp_ir_at(path->view, ref);
        struct lp_ir_column column = {ref, work_of(ir),
                                      lp_alignment_key(lp_ir_key(path->view, ir))};
        struct lp_trace_function callee = lp_ir_callee(path->view, ref, &checked);
        if (callee.closure)
            column = (struct lp_ir_column){ref, CHECKS_CALLEE, key_of_function(callee)};
        else if (ir.op <= LP_IR_NE && may_compare)
            column.kind = COMPARES;
        if (column.kind) lp_alignment_add_column(path->alignment, column);
        may_compare &= !column.kind || ir.op == LP_IR_CALLN; /* which may compare two strings */
    }
}

static struct lp_path_frame *top(const struct code_path *path) {
    return &path->stack->frames[path->stack->depth - 1];
}

static uint64_t *slot_at(struct code_path *path, uint32_t slot) {
    return &path->slots[(top(path)->base + slot) % SLOTS];
}

static void add_row(struct code_path *path, struct lp_code_row row) {
    uint32_t allocating = BIT(STORES) | BIT(MAKES_TABLE) | BIT(COPIES_TABLE) | BIT(MAKES_TEXT);
    if (path->has_stopped) return;
    if (path->last_row)
        path->alignment->row_count++;
    else
        lp_alignment_add_row(path->alignment, row);
    path->is_in_wide_step = row.possible & BIT(CALLS_C);
    path->has_stopped = path->last_row && path->alignment->row_count >= path->last_row &&
                        (!path->must_allocate || row.likely & allocating || path->is_in_wide_step);
}

static struct lp_trace_function frame_function(struct code_path *path,
                                               struct lp_snapshot_frame frame) {
    uint32_t slot = frame.base - lp_trace_base_slot(path->view);
    uint64_t closure = lp_ir_object(path->view, lp_snapshot_slot(path->view, &path->from, slot));
    struct lp_trace_function function = lp_trace_closure(path->view, closure);
    bool fits =
        frame.pc ? frame.pc - 4 - function.code < UINT64_C(4) * function.code_size : closure;
    return fits || !frame.pc ? function : lp_trace_function_at(path->view, frame.pc - 4);
}

/* Of a stack that is too deep, the innermost frames are left out. */
static bool read_frames(struct code_path *path, bool *exact) {
    struct lp_path_stack *stack = path->stack;
    struct lp_snapshot_frame frame = {path->from.pc + 4, path->from.base, 0};
    stack->depth = 0;
    do {
        if (stack->depth == LP_MAX_PATH_DEPTH) {
            stack->depth--;
            *exact = false;
        }
        memmove(stack->frames + 1, stack->frames, stack->depth++ * sizeof stack->frames[0]);
        stack->frames[0] =
            (struct lp_path_frame){frame_function(path, frame), frame.pc, frame.base};
    } while (lp_snapshot_caller(path->view, &path->from, &frame));
    stack->replaces_base = lp_snapshot_replaces_base(path->view, &path->from);
    return frame.base == lp_trace_base_slot(path->view);
}

/* LuaJIT writes a trace's number over the instruction at which it starts. */
static uint32_t word_at(const struct code_path *path, uint64_t pc) {
    uint32_t word = lp_peek(path->view.traces->memory, pc, 4), op = word & UINT8_MAX;
    struct lp_trace trace;
    bool is_patched = (op == LP_BC_JFORL || op == LP_BC_JITERL || op == LP_BC_JLOOP) &&
                      lp_trace_numbered(path->view.traces, word >> 16, &trace);
    return is_patched ? trace.start_word : word;
}

static uint64_t jump_target(uint64_t pc, uint32_t word) {
    return pc + 4 + UINT64_C(4) * (word >> 16) - UINT64_C(4) * 0x8000;
}

struct path_branch {
    uint64_t on, jump; /* where it may go; 0 for an instruction that is no branch */
};

static struct path_branch branch_at(const struct code_path *path, uint64_t pc, uint32_t word) {
    uint32_t op = word & UINT8_MAX;
    if (op <= LP_BC_ISF)
        return (struct path_branch){pc + 8, jump_target(pc + 4, word_at(path, pc + 4))};
    if (op < LP_BC_FORI || op > LP_BC_JITERL) return (struct path_branch){0, 0};
    return (struct path_branch){pc + 4, jump_target(pc, word)};
}

/* The snapshot of such a branch has the pc of the way that the trace does not take. */
static bool has_own_snapshot(uint32_t word) {
    uint32_t op = word & UINT8_MAX;
    return op <= LP_BC_ISNEP || (op >= LP_BC_FORI && op <= LP_BC_JFORL);
}

static bool choose(struct code_path *path) {
    path->is_lost |= path->choice_count == path->max_choices;
    return !path->is_lost && path->choices >> path->choice_count++ & 1;
}

static bool is_goal(const struct code_path *path, uint64_t pc) {
    return pc == path->to.pc && top(path)->base == path->to.base;
}

static void take_branch(struct code_path *path, uint32_t word, struct path_branch branch) {
    uint32_t op = word & UINT8_MAX;
    if (op >= LP_BC_FORL && op <= LP_BC_JFORL) add_row(path, (struct lp_code_row){BIT(ADDS), 0, 0});
    if (path->has_stopped) return;
    path->has_arrived =
        has_own_snapshot(word) && (is_goal(path, branch.on) || is_goal(path, branch.jump));
    if (!path->has_arrived) top(path)->pc = choose(path) ? branch.jump : branch.on;
}

/* pcall has a snapshot at the start of the function that it calls. */
static bool next_snapshot_is_inside(const struct code_path *path) {
    struct lp_snapshot_frame frame = {path->to.pc, path->to.base, 0};
    while (lp_snapshot_caller(path->view, &path->to, &frame))
        if (frame.base == top(path)->base) return frame.pc == top(path)->pc;
    return false;
}

static void call_builtin(struct code_path *path, struct lp_trace_function callee) {
    const struct lp_traces *traces = path->view.traces;
    uint64_t number = callee.closure
                          ? lp_jit_function(traces->layout, traces->memory, callee.closure).function
                          : 0;
    uint32_t likely = BIT(CALLS_C) | BIT(MAKES_TEXT) | BIT(SHIFTS_BITS);
    if (number && number <= LAST_QUIET_BUILTIN)
        add_row(path, (struct lp_code_row){0, BIT(LOADS), 0});
    else
        add_row(path, (struct lp_code_row){likely, (BIT(WORKS) - BIT(ADDS)) | BIT(COMPARES), 0});
    path->has_arrived = !path->has_stopped && next_snapshot_is_inside(path);
}

/* A trace that returns from its base checks where to, and that frame becomes its base. */
static void leave_base(struct code_path *path) {
    uint32_t ref = path->next_return;
    while (ref < path->from.end && lp_ir_at(path->view, ref).op != LP_IR_RETF) ref++;
    add_row(path, (struct lp_code_row){BIT(RETURNS), 0, 0});
    if (path->has_stopped) return;
    uint64_t pc =
        ref < path->from.end ? lp_ir_object(path->view, lp_ir_at(path->view, ref).right) : 0;
    path->is_lost = !pc;
    if (!pc) return;
    path->next_return = ref + 1;
    path->stack->replaces_base = false;
    *top(path) = (struct lp_path_frame){lp_trace_function_at(path->view, pc), pc,
                                        lp_trace_base_slot(path->view)};
    memset(path->slots, 0, sizeof path->slots);
}

static void leave(struct code_path *path) {
    if (path->has_stopped || path->has_arrived) return;
    if (path->stack->depth == 1) {
        leave_base(path);
        return;
    }
    uint32_t results = top(path)->base - lp_trace_base_slot(path->view);
    for (uint32_t i = 0; i < 4; i++) path->slots[(results + i) % SLOTS] = LP_VALUE_UNKNOWN;
    do path->stack->depth--;
    while (path->stack->depth > 1 && !top(path)->pc);
}

/* A function with `...` runs in a second frame above its arguments, and a metamethod above its
 * caller's slots. Their base is taken from the next snapshot, where that is inside them. */
static void enter(struct code_path *path, struct lp_trace_function callee, uint32_t base,
                  bool is_metamethod) {
    const struct lp_lua_layout *layout = path->view.traces->layout;
    uint64_t flags = callee.code - layout->proto[LP_P_CODE] + layout->proto[LP_P_CHILD_COUNT];
    struct lp_snapshot_frame frame = {path->to.pc + 4, path->to.base, 0};
    *top(path) = (struct lp_path_frame){callee, callee.code, base};
    if (is_metamethod) top(path)->base += SLOTS / 2; /* clear of its caller's slots */
    if (!is_metamethod && !(lp_peek(path->view.traces->memory, flags, 1) & IS_VARARG)) return;
    do {
        if (frame.base >= base && frame.pc - 4 - callee.code < UINT64_C(4) * callee.code_size)
            top(path)->base = frame.base;
    } while (lp_snapshot_caller(path->view, &path->to, &frame));
}

static void call(struct code_path *path, uint32_t op, uint32_t slot) {
    uint32_t frame_slots = lp_trace_base_slot(path->view);
    bool is_tail = op == LP_BC_CALLMT || op == LP_BC_CALLT;
    struct lp_trace_function callee = lp_take_callee(
        &path->callees, top(path)->function.code, *slot_at(path, slot - (op == LP_BC_ITERC) * 3));
    add_row(path, (struct lp_code_row){callee.closure ? BIT(CHECKS_CALLEE) : 0, 0,
                                       key_of_function(callee)});
    *slot_at(path, slot) = LP_VALUE_UNKNOWN;
    if (path->has_stopped) return;
    if (!callee.code || path->stack->depth == LP_MAX_PATH_DEPTH) {
        call_builtin(path, callee);
        if (is_tail) leave(path);
    } else if (is_tail) {
        for (uint32_t i = 0; i < 8; i++) *slot_at(path, i) = *slot_at(path, slot + frame_slots + i);
        path->stack->replaces_base |= path->stack->depth == 1;
        enter(path, callee, top(path)->base, false);
    } else {
        uint32_t base = top(path)->base + slot + frame_slots;
        path->stack->depth++;
        enter(path, callee, base, false);
    }
}

static uint64_t constant_of(const struct code_path *path, uint64_t index) {
    const struct lp_lua_layout *layout = path->view.traces->layout;
    struct lp_memory *memory = path->view.traces->memory;
    uint64_t code = top(path)->function.code;
    if (!code) return 0;
    uint64_t constants = lp_lua_reference(
        layout, memory, code - layout->proto[LP_P_CODE] + layout->proto[LP_P_CONSTANTS]);
    return lp_lua_reference(layout, memory, constants - (index + 1) * layout->reference);
}

static struct lp_code_row row_of_arithmetic(uint32_t op) {
    static const struct lp_code_row rows[] = {
        {BIT(ADDS), BIT(SUBTRACTS), 0},
        {BIT(SUBTRACTS), BIT(ADDS) | BIT(NEGATES), 0},
        {BIT(MULTIPLIES), BIT(ADDS) | BIT(NEGATES) | BIT(SHIFTS_BITS), 0}, /* x * 2 is x + x */
        {BIT(DIVIDES), BIT(MULTIPLIES), 0},
        {BIT(SUBTRACTS) | BIT(DIVIDES) | BIT(SHIFTS_BITS), BIT(CALLS_C), 0}, /* the remainder */
    };
    if (op == LP_BC_POW) return (struct lp_code_row){BIT(CALLS_C), BIT(CALLS_C) | ARITHMETIC, 0};
    return rows[(op - LP_BC_ADDVN) % 5];
}

static struct lp_code_row row_of(uint32_t op, uint64_t key) {
    if (op >= LP_BC_ADDVN && op <= LP_BC_POW) return row_of_arithmetic(op);
    if (op >= LP_BC_USETV && op <= LP_BC_USETP)
        return (struct lp_code_row){BIT(STORES_UPVALUE), 0, 0};
    if (op == LP_BC_GSET || (op >= LP_BC_TSETV && op <= LP_BC_TSETR))
        return (struct lp_code_row){BIT(STORES), 0, lp_alignment_key(key)};
    if (op >= LP_BC_GGET && op <= LP_BC_TGETR)
        return (struct lp_code_row){BIT(LOADS), 0, lp_alignment_key(key)};
    switch (op) {
    case LP_BC_UNM: return (struct lp_code_row){BIT(NEGATES), BIT(SUBTRACTS), 0};
    case LP_BC_LEN: return (struct lp_code_row){BIT(MEASURES), 0, 0};
    case LP_BC_CAT: return (struct lp_code_row){BIT(MAKES_TEXT), BIT(CALLS_C), 0};
    case LP_BC_UGET: return (struct lp_code_row){BIT(LOADS_UPVALUE), 0, 0};
    case LP_BC_TNEW: return (struct lp_code_row){BIT(MAKES_TABLE), 0, 0};
    case LP_BC_TDUP: return (struct lp_code_row){BIT(COPIES_TABLE), BIT(MAKES_TABLE), 0};
    case LP_BC_ITERN: return (struct lp_code_row){BIT(CALLS_C), BIT(CALLS_C) | BIT(LOADS), 0};
    default: return (struct lp_code_row){0, op > LP_BC_JMP ? BIT(SHIFTS_BITS) : 0, 0};
    }
}

static bool sets_slot(uint32_t op) {
    return (op >= LP_BC_MOV && op <= LP_BC_UGET) || (op >= LP_BC_FNEW && op <= LP_BC_GGET) ||
           (op >= LP_BC_TGETV && op <= LP_BC_TGETR) || op == LP_BC_VARG;
}

/* Nothing tells which operator of a C type is which, so each is tried for each sum or product. */
static struct lp_trace_function choose_ffi_operator(struct code_path *path, uint32_t op) {
    const struct lp_callees *callees = &path->callees;
    bool is_operator = op >= LP_BC_UNM && op <= LP_BC_CAT;
    for (unsigned i = 0; i < callees->ffi_operator_count; i++)
        is_operator &= callees->ffi_operators[i] != top(path)->function.closure;
    for (unsigned i = 0; is_operator && i < callees->ffi_operator_count; i++)
        if (choose(path)) return lp_trace_closure(path->view, callees->ffi_operators[i]);
    return (struct lp_trace_function){0};
}

static bool calls_metamethod(struct code_path *path, uint32_t op) {
    uint32_t after, base = top(path)->base + 1;
    if (path->stack->depth == LP_MAX_PATH_DEPTH) return false;
    struct lp_trace_function found = lp_find_metamethod(&path->callees, op, &after);
    if (found.code && choose(path))
        path->callees.next_check = after;
    else if (!(found = choose_ffi_operator(path, op)).code)
        return false;
    add_row(path, (struct lp_code_row){BIT(CHECKS_CALLEE), 0, key_of_function(found)});
    if (path->has_stopped) return true;
    path->stack->depth++;
    enter(path, found, base, true);
    return true;
}

/* From the lowest bit a word is op:8 A:8 C:8 B:8, where C and B together are D. */
static void compute(struct code_path *path, uint32_t word) {
    uint32_t op = word & UINT8_MAX, d = word >> 16;
    uint64_t key = op == LP_BC_GGET || op == LP_BC_GSET     ? constant_of(path, d)
                   : op == LP_BC_TGETS || op == LP_BC_TSETS ? constant_of(path, d & UINT8_MAX)
                                                            : 0;
    if (sets_slot(op))
        *slot_at(path, word >> 8 & UINT8_MAX) =
            op == LP_BC_MOV    ? *slot_at(path, d)
            : op == LP_BC_UGET ? lp_traced_upvalue(path->view, top(path)->function, d)
                               : lp_traced_value(LP_VALUE_FIELD, key);
    if (!calls_metamethod(path, op)) add_row(path, row_of(op, key));
}

static void step(struct code_path *path) {
    uint64_t pc = top(path)->pc;
    uint32_t word = word_at(path, pc), op = word & UINT8_MAX;
    struct path_branch branch = branch_at(path, pc, word);
    top(path)->pc += 4;
    if (branch.on)
        take_branch(path, word, branch);
    else if (op == LP_BC_JMP || op == LP_BC_UCLO || op == LP_BC_ISNEXT)
        top(path)->pc = jump_target(pc, word);
    else if (op >= LP_BC_CALLM && op <= LP_BC_ITERC)
        call(path, op, word >> 8 & UINT8_MAX);
    else if (op >= LP_BC_RETM && op <= LP_BC_RET1)
        leave(path);
    else if (pc != top(path)->function.code) /* the header does nothing */
        compute(path, word);
}

static bool is_in_code(const struct lp_path_frame *frame) {
    const struct lp_trace_function *function = &frame->function;
    return frame->pc &&
           (!function->code || frame->pc - function->code < UINT64_C(4) * function->code_size);
}

struct path_route {
    uint64_t branch; /* the comparison that the snapshot belongs to, or 0 to start at its pc */
    uint32_t choices;
};

/* `stack` has the snapshot's frames. */
static void follow(struct code_path *path, struct path_route route) {
    lp_alignment_restart(path->alignment);
    for (uint32_t i = 0, slot = path->from.base + SLOTS / 2; i < SLOTS && slot; i++, slot--)
        path->slots[slot % SLOTS] = lp_traced_value(LP_VALUE_IN_SLOT, slot);
    path->callees.next_check = path->next_return = path->from.ref;
    path->choices = route.choices;
    path->choice_count = path->steps = 0;
    path->has_stopped = path->has_arrived = path->is_lost = false;
    if (route.branch) {
        struct path_branch branch = branch_at(path, route.branch, word_at(path, route.branch));
        top(path)->pc = route.branch + 4;
        add_row(path, (struct lp_code_row){BIT(COMPARES), 0, 0});
        if (path->has_stopped) return;
        top(path)->pc = branch.on == path->from.pc ? branch.jump : branch.on;
    } else {
        top(path)->pc -= 4;
    }
    while (!path->has_stopped && !path->has_arrived && !path->is_lost && path->steps < MAX_STEPS &&
           is_in_code(top(path))) {
        path->has_arrived = (path->steps++ || route.branch) && is_goal(path, top(path)->pc);
        if (!path->has_arrived) step(path);
    }
}

struct path_search {
    struct path_route best;
    struct lp_pairing pairing;
    int merit;
    unsigned work, rows;
    bool has_arrived;
};

/* The next set of choices, depth first. Returns false after the last. */
static bool next_choices(uint32_t *choices, unsigned count) {
    while (count && *choices >> (count - 1) & 1) count--;
    if (count) *choices = (*choices & ((1u << (count - 1)) - 1)) | 1u << (count - 1);
    return count;
}

/* The best path arrives, then pairs best with the IR, then is the shortest. */
static void try_start(struct code_path *path, uint64_t branch, unsigned work,
                      struct path_search *search) {
    struct path_route route = {branch, 0};
    bool exact;
    work += search->work;
    do {
        read_frames(path, &exact);
        follow(path, route);
        search->work += path->steps + 8;
        struct lp_pairing pairing = lp_alignment_result(path->alignment);
        int merit =
            (path->has_arrived << 24) + (pairing.score << 10) + MAX_STEPS - (int)path->steps;
        if (merit > search->merit)
            *search = (struct path_search){
                route, pairing, merit, search->work, path->alignment->row_count, path->has_arrived};
    } while (search->work < work && next_choices(&route.choices, path->choice_count));
}

static void try_branches(struct code_path *path, struct lp_trace_function function,
                         struct path_search *search) {
    uint64_t goal = path->from.pc, reach = UINT64_C(4) * MAX_SEARCH;
    uint64_t pc = goal - function.code > reach ? goal - reach : function.code;
    for (; pc < function.code + UINT64_C(4) * function.code_size && pc < goal + reach; pc += 4) {
        uint32_t word = word_at(path, pc);
        if (!has_own_snapshot(word)) continue;
        struct path_branch branch = branch_at(path, pc, word);
        if ((branch.on == goal || branch.jump == goal) && search->work < MAX_WORK)
            try_start(path, pc, MAX_WORK / 4, search);
    }
}

static bool is_first_column_from(const struct lp_alignment *alignment, uint32_t ref) {
    for (unsigned i = 0; i < alignment->column_count; i++)
        if (alignment->columns[i].ref >= alignment->from_ref)
            return alignment->columns[i].ref == ref;
    return false;
}

bool lp_trace_stack_at(struct lp_trace_view view, struct lp_path_query query,
                       struct lp_alignment *alignment, struct lp_path_stack *stack, bool *exact) {
    struct code_path path = {view, lp_snapshot_at(view, query.snapshot), {0}, stack, alignment};
    struct path_search search = {.merit = -1};
    if (!read_frames(&path, exact)) return false;
    if (query.snapshot + 1 == view.trace->snapshot_count) return true; /* where the trace ends */
    struct lp_trace_function innermost = top(&path)->function;
    path.to = lp_snapshot_at(view, query.snapshot + 1);
    path.callees = lp_callees_of(view, &path.from);
    add_columns(&path);
    alignment->from_row = 0;
    alignment->from_ref = query.ref;
    /* A wrong turn may lead far, so paths with few branches come first. */
    for (unsigned most = 4; most <= MAX_CHOICES && !search.has_arrived; most *= 2) {
        path.max_choices = most;
        if (query.snapshot) try_branches(&path, innermost, &search);
        try_start(&path, 0, MAX_WORK / 4, &search);
    }
    path.last_row = search.pairing.row ? search.pairing.row : search.has_arrived ? search.rows : 1;
    path.must_allocate = query.allocates;
    read_frames(&path, exact);
    if (path.last_row) follow(&path, search.best);
    if (!path.has_stopped) read_frames(&path, exact);
    *exact &= !path.callees.ffi_operator_count && search.has_arrived && path.has_stopped &&
              search.pairing.row && alignment->row_count == path.last_row &&
              (path.is_in_wide_step || is_first_column_from(alignment, search.pairing.ref));
    return true;
}
