#include "src/lua/trace_code.h"

#include "src/lua/landmarks.h"

bool lp_ir_calls(struct lp_ir ir) {
    return (ir.op >= LP_IR_SNEW && ir.op <= LP_IR_BUFSTR && ir.op != LP_IR_BUFHDR) ||
           (ir.op >= LP_IR_TOSTR && ir.op <= LP_IR_CALLXS) || ir.op == LP_IR_NEWREF ||
           ir.op == LP_IR_ALEN || ir.op == LP_IR_MOD || ir.op == LP_IR_POW ||
           (ir.op == LP_IR_FPMATH && ir.right > 3); /* past floor, ceil, trunc and sqrt */
}

static enum lp_landmark landmark_of(struct lp_ir ir) {
    bool is_float = (ir.type & LP_IR_TYPE) == LP_IR_NUMBER;
    if (lp_ir_is_dropped(ir) || ir.op == LP_IR_LOOP) return LP_MARK_NONE;
    if (lp_ir_calls(ir)) return LP_MARK_CALL;
    if (ir.type & LP_IR_GUARD) return LP_MARK_GUARD;
    if (ir.op >= LP_IR_ASTORE && ir.op <= LP_IR_XSTORE) return LP_MARK_STORE;
    if (ir.op >= LP_IR_ADD && ir.op <= LP_IR_DIV)
        return is_float ? LP_MARK_ADD + (ir.op - LP_IR_ADD) : LP_MARK_SUM;
    if (ir.op >= LP_IR_BNOT && ir.op <= LP_IR_BROR) return LP_MARK_BITS;
    return ir.op == LP_IR_FPMATH ? LP_MARK_ROUND : LP_MARK_NONE;
}

/* Integer work and stores also serve to check types and to pass arguments, so they count less. */
static bool is_plain(enum lp_landmark landmark) {
    return landmark != LP_MARK_NONE && landmark != LP_MARK_STORE && landmark < LP_MARK_SUM;
}

/* Starts at the top of the trace, since a snapshot's offset may be inside an instruction. Returns
 * the first plain row from `offset` on, or 0. */
static unsigned add_rows(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t offset, struct lp_alignment *alignment) {
    const struct lp_trace *trace = view.trace;
    struct lp_memory *memory = view.traces->memory;
    unsigned next_plain = 0;
    for (uint32_t at = 0; at < snapshot->code_end && at < trace->code_size;) {
        uint8_t bytes[2 * LP_LANDMARK_BYTES] = {0};
        size_t size =
            trace->code_size - at < LP_LANDMARK_BYTES ? trace->code_size - at : LP_LANDMARK_BYTES;
        if (!memory->read(memory, trace->code + at, bytes, size)) break;
        enum lp_landmark landmark = lp_landmark_in(bytes, &at, trace->code_size);
        if (at <= snapshot->code_offset || !landmark) continue;
        unsigned row = alignment->row_count + 1;
        uint32_t mask = 1u << landmark;
        if (at > offset && alignment->from_row > row) alignment->from_row = row;
        if (at > offset && !next_plain && is_plain(landmark)) next_plain = row;
        lp_alignment_add_row(alignment,
                             (struct lp_code_row){is_plain(landmark) ? mask : 0, mask, 0});
    }
    return next_plain;
}

/* An instruction that is no landmark prepares for the next that is. */
uint32_t lp_trace_ref_at(struct lp_trace_view view, const struct lp_snapshot *snapshot,
                         uint32_t offset, struct lp_alignment *alignment, bool *exact) {
    if (snapshot->end <= snapshot->ref) return snapshot->ref;
    alignment->column_count = alignment->from_ref = 0;
    alignment->from_row = UINT16_MAX;
    for (uint32_t ref = snapshot->ref; ref < snapshot->end; ref++) {
        enum lp_landmark landmark = landmark_of(lp_ir_at(view, ref));
        if (landmark) lp_alignment_add_column(alignment, (struct lp_ir_column){ref, landmark, 0});
    }
    if (alignment->column_count == LP_MAX_COLUMNS) {
        *exact = false;
        return snapshot->ref + (uint64_t)(snapshot->end - snapshot->ref) *
                                   (offset - snapshot->code_offset) /
                                   (snapshot->code_end - snapshot->code_offset);
    }
    lp_alignment_restart(alignment);
    unsigned next_plain = add_rows(view, snapshot, offset, alignment);
    struct lp_pairing pairing = lp_alignment_result(alignment);
    if (next_plain && (!pairing.row || pairing.row > next_plain)) *exact = false;
    if (pairing.row) return pairing.ref;
    return alignment->column_count ? alignment->columns[alignment->column_count - 1].ref
                                   : snapshot->end - 1;
}
