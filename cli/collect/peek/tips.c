#include "cli/collect/peek/tips.h"

#include "cli/collect/peek/natives.h"
#include "cli/collect/peek/positions.h"
#include "cli/native/instructions.h"
#include "cli/process/discover.h"

/* The work on one capture. */
struct study {
    struct lp_tip_finder *finder;
    struct lp_peek *peek;
    const struct lp_track *track;
    struct lp_unwinding *unwinding;
    struct lp_known_code *code;
    uint64_t time;
    struct lp_native_part part;
    unsigned flags;
    bool is_in_doubt;   /* a frame that was passed may have been an interpreter's */
    bool was_protected; /* LuaJIT's loop was passed where it only guards a call of its own C */
    struct lp_tip tip;
};

/* C functions */

static bool has_number(struct study *study, uint64_t address) {
    uint32_t number = lp_map_get(&study->code->c_numbers, address);
    if (!number) return false;
    study->code->c_functions.items[number - 1].has_a_frame = true;
    study->tip.callee = (uint16_t)number;
    study->tip.callee_function = study->code->c_functions.items[number - 1].id;
    return true;
}

/* Finds the innermost C function that Lua called, among the first `count` frames, and returns how
 * many lie outside it. One that ended in a tail call is known only by where it was called from: a
 * place that has called others, or a call through a pointer right above PUC Lua's loop. */
static size_t find_c_function(struct study *study, size_t count, bool ends_in_loop) {
    const struct lp_native_frame *frames = study->unwinding->frames;
    for (size_t at = 0; at + 1 < count; at++) {
        struct lp_code_spot *call = frames[at + 1].spot;
        if (!call || !call->calls_pointer) continue;
        if (frames[at].spot && has_number(study, lp_frame_entry(&frames[at])))
            call->calls_c_function = true;
        else if (call->calls_c_function || (ends_in_loop && at + 3 == count))
            study->tip.callee = LP_SOME_C_FUNCTION;
        if (study->tip.callee) return count - at - 1;
    }
    return count;
}

/* The interpreter */

static void set_lua(struct study *study, size_t count, uint32_t frames, bool has_line) {
    study->tip.kind = LP_TIP_IN_LUA;
    study->tip.frames = frames;
    study->tip.has_line = has_line;
    study->part.count = study->part.helpers = count;
}

/* While LuaJIT calls a C function, the pc is not the caller's. In a builtin that is
 * part of the loop, the pc tells which. Returns false if the loop only guards a call. */
static bool take_luajit_callee(struct study *study, size_t at) {
    const struct lp_native_frame *frame = &study->unwinding->frames[at];
    if (!at || !frame->spot->calls_pointer) {
        if (!study->tip.frames) has_number(study, frame->registers[LP_LUAJIT_PC]);
        if (!study->tip.callee) study->flags |= LP_SAMPLE_INTERPRETED;
        return true;
    }
    uint64_t callee;
    if (lp_luajit_only_guards(frame->spot)) return false;
    if (study->tip.frames || !lp_luajit_callee(frame, &callee)) {
        if (!frame[-1].spot || !has_number(study, lp_frame_entry(frame - 1)))
            study->tip.callee = LP_SOME_C_FUNCTION;
    } else if (!has_number(study, callee)) {
        return frame[-1].spot && lp_frame_entry(frame - 1) == callee;
    }
    study->part.helpers = 1;
    return true;
}

/* A function may run only between readings. A builtin or a C function has no such code. */
static const struct lp_code_range *discover(const struct study *study,
                                            const struct lp_interpreter *interpreter, size_t at,
                                            uint64_t *pc) {
    uint64_t values[LP_PC_PLACES];
    *pc = lp_interpreter_values(interpreter, study->unwinding, at, values);
    if (lp_map_get(&study->code->c_numbers, *pc)) return NULL;
    for (uint64_t runtime = 0; runtime < LP_MAX_RUNTIMES; runtime++) {
        struct lp_lua_view view =
            lp_view_of(study->peek, study->track, runtime << LP_RUNTIME_SHIFT);
        if (view.layout->family == interpreter->family)
            return lp_discover_function(&view, *pc, values, LP_PC_PLACES);
    }
    return NULL;
}

static bool take_loop(struct study *study, const struct lp_interpreter *interpreter, size_t at) {
    const struct lp_native_frame *frame = &study->unwinding->frames[at];
    uint64_t pc = 0;
    const struct lp_code_range *range =
        lp_interpreter_position(interpreter, study->code, study->unwinding, at, &pc);
    if (!range) range = discover(study, interpreter, at, &pc);
    if (range && !lp_code_was_there(study->code, range, study->time)) range = NULL;
    uint32_t frames =
        range ? lp_interpreted_frame(study->peek, study->track, range, pc, at ? NULL : frame) : 0;
    study->track->image->has_interpreter = true;
    study->part.lua = interpreter->elf;
    set_lua(study, at + 1, frames, range && !lp_lua_traits_of(range->layout)->stores_every_pc);
    if (interpreter->family == LP_LUA_JIT) return take_luajit_callee(study, at);
    study->part.helpers = find_c_function(study, at + 1, true);
    return true;
}

static const struct lp_interpreter *interpreter_of(struct study *study, size_t at) {
    const struct lp_code_spot *spot = study->unwinding->frames[at].spot;
    const struct lp_native_elf *elf = spot->routine->elf;
    const struct lp_interpreter *known = lp_interpreter_in(&study->finder->interpreters, elf);
    if (!known) study->is_in_doubt |= elf->symbols.lua_end || !study->track->image->has_interpreter;
    return known && known->block == spot->block ? known : NULL;
}

/* Traces */

static bool take_trace(struct study *study, size_t at) {
    struct lp_compiled_frames found = lp_compiled_frames(
        study->peek, study->track, study->unwinding->frames[at].registers[LP_PC]);
    if (!found.is_trace) return false;
    set_lua(study, at, found.stack, true);
    study->tip.is_in_trace = true;
    study->flags |= LP_SAMPLE_COMPILED | (found.is_exact ? 0 : LP_SAMPLE_ESTIMATED);
    return true;
}

/* Small routines, such as for `%`, lie within LuaJIT's loop and have no unwind rules of their own.
 */
static void unwind_routine_of_trace(struct study *study) {
    struct lp_unwinding *unwinding = study->unwinding;
    const struct lp_code_spot *spot = unwinding->frames[0].spot;
    if (lp_may_be_interpreter(spot) && spot->routine->elf->symbols.lua_end &&
        lp_code_trace_at(study->code, lp_return_of_routine(unwinding, &study->peek->remote.memory)))
        lp_unwind_bare_call(unwinding);
}

/* The C stack */

static bool is_certain_loop(const struct study *study, const struct lp_code_spot *spot) {
    const struct lp_interpreter *known =
        spot ? lp_interpreter_in(&study->finder->interpreters, spot->routine->elf) : NULL;
    return known && known->block == spot->block && lp_interpreter_is_certain(known);
}

/* Goes on from frame `at` to the caller of the next loop, or as far as it can. */
static void unwind_from(struct study *study, size_t at) {
    struct lp_unwinding *unwinding = study->unwinding;
    for (; at < unwinding->count; at++) {
        const struct lp_code_spot *spot = unwinding->frames[at].spot;
        if (at + 1 == unwinding->count) lp_unwind_step(unwinding);
        if (!lp_may_be_interpreter(spot)) continue;
        lp_interpreters_vote(&study->finder->interpreters, study->code, &study->peek->remote.memory,
                             unwinding, at);
        if (is_certain_loop(study, spot)) return;
    }
}

static bool find_lua(struct study *study) {
    struct lp_unwinding *unwinding = study->unwinding;
    unwind_routine_of_trace(study);
    if (unwinding->count > 1) return take_trace(study, 1);
    unwind_from(study, 0);
    for (size_t at = 0; at < unwinding->count; at++) {
        const struct lp_code_spot *spot = unwinding->frames[at].spot;
        if (!spot) return take_trace(study, at);
        const struct lp_interpreter *loop =
            lp_may_be_interpreter(spot) ? interpreter_of(study, at) : NULL;
        if (!loop) continue;
        if (take_loop(study, loop, at)) return true;
        study->was_protected = true;
        unwind_from(study, at + 1);
    }
    return false;
}

/* Until a capture has shown the loop of a process that runs Lua, any frame may be that loop. */
static void take_host(struct study *study) {
    bool is_whole = lp_unwind_is_whole(study->unwinding);
    study->is_in_doubt |= study->code->ranges.count && !study->track->image->has_interpreter;
    study->tip = (struct lp_tip){is_whole && !study->is_in_doubt ? LP_TIP_IN_HOST : LP_TIP_UNKNOWN};
    study->part.count = study->unwinding->count;
    study->part.helpers = 0;
    study->part.is_cut = !is_whole;
    size_t outside = find_c_function(study, study->part.count, false);
    if (!study->tip.callee) return;
    study->part.count -= outside;
    study->part.is_cut = false;
    if (study->tip.kind == LP_TIP_UNKNOWN) study->tip.kind = LP_TIP_IN_LUA;
}

/* The only C that LuaJIT's loop guards for its own sake, with no C function between, compiles. */
static const char *remark_on(const struct study *study) {
    if (lp_natives_collect(&study->part)) return LP_COLLECTOR;
    return study->was_protected && study->tip.frames && !study->tip.callee ? "(JIT compiler)"
                                                                           : NULL;
}

struct lp_tip *lp_find_tip(struct lp_tip_finder *finder, struct lp_peek *peek,
                           const struct lp_track *track, const struct lp_capture *capture,
                           unsigned *flags) {
    struct lp_unwinding *unwinding = &finder->unwinding;
    struct study study = {finder,
                          peek,
                          track,
                          unwinding,
                          &track->image->code,
                          capture->time,
                          .part = {unwinding->frames, .in_kernel = capture->in_kernel}};
    uint32_t natives[LP_MAX_NATIVE_FUNCTIONS];
    lp_space_update(&track->image->space, track->tid);
    lp_remote_look(&peek->remote, track->tid, NULL);
    lp_note_last_trace(peek, track);
    unwinding->space = &track->image->space;
    unwinding->elves = &finder->elves;
    unwinding->stack = capture->stack;
    lp_unwind_begin(unwinding, capture->registers);
    if (!find_lua(&study)) take_host(&study);
    const char *remark = remark_on(&study);
    if (remark) study.tip.remark = lp_namer_remark(&peek->intake->namer, remark);
    *flags |= remark ? study.flags & LP_SAMPLE_ESTIMATED : study.flags;
    size_t count = lp_name_natives(peek->intake->lanes.names, &study.part, natives);
    struct lp_tip *tip = lp_alloc(sizeof *tip + count * sizeof *natives);
    *tip = study.tip;
    tip->native_count = (uint32_t)count;
    memcpy(tip->natives, natives, count * sizeof *natives);
    return tip;
}

void lp_tip_finder_free(struct lp_tip_finder *finder) {
    lp_elves_free(&finder->elves);
    free(finder->interpreters.items);
}
