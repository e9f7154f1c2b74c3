/* trace_ir.h: what LuaJIT keeps of a compiled trace.
 *
 * Its IR is a list of instructions, each known by a number, its *ref*. Constants have the refs
 * below LP_IR_FIRST. A *snapshot* says how to go back to the interpreter from a stretch of the IR,
 * and so ties that stretch to machine code, to a bytecode and to the frames that are open there.
 */
#ifndef LP_LUA_TRACE_IR_H
#define LP_LUA_TRACE_IR_H

#include "src/lua/walk.h"

struct lp_traces {
    const struct lp_lua_layout *layout;
    struct lp_memory *memory; /* checked, never NULL */
    uint64_t table;
    uint32_t size; /* all numbers are below it; 0 if there is no table, or none was found */
};

struct lp_trace {
    uint64_t address;
    uint64_t code; /* the machine code */
    uint32_t code_size;
    /* Bytes from the stack pointer up to the CFA, once the trace's first instructions have run.
     * The trace shares the interpreter's C frame, so the return address and the saved registers
     * lie where the unwind table of the interpreter says, counted from that CFA. */
    uint32_t frame_size;
    uint64_t start_proto, start_pc;
    uint32_t start_word; /* the bytecode at `start_pc`, before LuaJIT patched it */
    uint32_t number;
    bool only_leaves; /* a branch failed to compile, and this side trace goes to the interpreter */
    uint64_t ir, snapshots, entries;
    uint32_t first_constant, end; /* refs */
    uint32_t snapshot_count;      /* 0 if their form is unknown, as it is before 2021 */
    uint32_t entry_count;
};

bool lp_trace_numbered(const struct lp_traces *traces, uint32_t number, struct lp_trace *trace);

/* LuaJIT's own names. Those between two that are listed together are of the same sort. */
// clang-format off
enum {
    LP_IR_EQ = 8, LP_IR_NE = 9, LP_IR_RETF = 11, LP_IR_NOP = 12, LP_IR_BASE = 13, LP_IR_LOOP = 17,
    LP_IR_RENAME = 20, LP_IR_KGC = 24, LP_IR_KPTR = 25, LP_IR_KKPTR = 26, LP_IR_KNUM = 28,
    LP_IR_KINT64 = 29, LP_IR_KSLOT = 30, LP_IR_BNOT = 31, LP_IR_BROR = 40,
    LP_IR_ADD = 41, LP_IR_SUB, LP_IR_MUL, LP_IR_DIV, LP_IR_MOD, LP_IR_POW, LP_IR_NEG, LP_IR_ABS,
    LP_IR_LDEXP, LP_IR_MIN, LP_IR_MAX, LP_IR_FPMATH, LP_IR_ADDOV, LP_IR_SUBOV, LP_IR_MULOV,
    LP_IR_AREF, LP_IR_HREFK, LP_IR_HREF, LP_IR_NEWREF,
    LP_IR_ALOAD = 66, LP_IR_HLOAD, LP_IR_ULOAD, LP_IR_FLOAD, LP_IR_XLOAD, LP_IR_SLOAD, LP_IR_VLOAD,
    LP_IR_ALEN, LP_IR_ASTORE, LP_IR_HSTORE, LP_IR_USTORE, LP_IR_FSTORE, LP_IR_XSTORE,
    LP_IR_SNEW, LP_IR_XSNEW, LP_IR_TNEW, LP_IR_TDUP, LP_IR_CNEW, LP_IR_CNEWI,
    LP_IR_BUFHDR, LP_IR_BUFPUT, LP_IR_BUFSTR,
    LP_IR_TOSTR = 93, LP_IR_STRTO, LP_IR_CALLN, LP_IR_CALLA, LP_IR_CALLL, LP_IR_CALLS, LP_IR_CALLXS,
    LP_IR_CARG,
};
// clang-format on
enum { LP_IR_TYPE = 0x1f, LP_IR_GUARD = 0x80, LP_IR_FUNCTION = 8, LP_IR_NUMBER = 14 };

#define LP_IR_FIRST 0x8001u

struct lp_ir {
    uint16_t left, right;
    uint8_t type, op;
    uint8_t machine_register, spill;
};

/* One trace, and all that it takes to read it. */
struct lp_trace_view {
    const struct lp_traces *traces;
    const struct lp_trace *trace;
};

/* A ref outside the trace reads as a NOP. */
struct lp_ir lp_ir_at(struct lp_trace_view view, uint32_t ref);

/* The object or pointer that a constant holds; 0 for any other ref. */
uint64_t lp_ir_object(struct lp_trace_view view, uint32_t ref);

/* The constant object that a load from a table, or a store in it, has as its key; or 0. */
uint64_t lp_ir_key(struct lp_trace_view view, struct lp_ir access);

/* Whether the compiler made no machine code of it. */
bool lp_ir_is_dropped(struct lp_ir ir);

struct lp_trace_function {
    uint64_t closure; /* 0 if only the code is known */
    uint64_t code;    /* 0 for a C function or a builtin */
    uint32_t code_size;
    bool is_stand_in; /* of a closure, `closure` has only the pointer to the code */
};

/* The same for all closures of one prototype. */
static inline uint64_t lp_trace_identity(struct lp_trace_function function) {
    return function.code ? function.code : function.closure;
}

struct lp_trace_function lp_trace_closure(struct lp_trace_view view, uint64_t closure);

/* A trace checks that it calls the function that it inlined. If `ref` is such a check, gives that
 * function and sets `checked` to the ref of the value that is called. */
struct lp_trace_function lp_ir_callee(struct lp_trace_view view, uint32_t ref, uint32_t *checked);

/* The function that has the bytecode at `pc`, if this trace or one that leads to it knows it. */
struct lp_trace_function lp_trace_function_at(struct lp_trace_view view, uint64_t pc);

struct lp_snapshot {
    uint32_t ref, end;              /* its stretch of the IR */
    uint32_t code_offset, code_end; /* and of the machine code */
    uint64_t pc;                    /* where the interpreter would go on */
    uint32_t base;                  /* the first slot of the innermost frame */
    uint64_t entries, links_end;
    uint32_t entry_count;
};

struct lp_snapshot lp_snapshot_at(struct lp_trace_view view, uint32_t number);

/* The slots of a trace are numbered from the function of its base frame. */
static inline uint32_t lp_trace_base_slot(struct lp_trace_view view) {
    return view.traces->layout->reference / 4;
}

/* The ref of a slot's value, or 0 if the trace has left it alone. */
uint32_t lp_snapshot_slot(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                          uint32_t slot);

struct lp_snapshot_frame {
    uint64_t pc; /* of the next instruction; 0 in pcall */
    uint32_t base;
    uint32_t links_read;
};

/* Moves from a frame to its caller. Returns false at the trace's base, or if a link is wrong. */
bool lp_snapshot_caller(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                        struct lp_snapshot_frame *frame);

/* Whether a tail call has replaced the function of the base frame. */
bool lp_snapshot_replaces_base(struct lp_trace_view view, const struct lp_snapshot *snapshot);

#endif
