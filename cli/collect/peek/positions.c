#include "cli/collect/peek/positions.h"

#include "cli/native/instructions.h"
#include "cli/process/discover.h"
#include "src/lua/jumps.h"
#include "src/lua/traces.h"

/* What has been worked out is kept in the code's `positions`. These tell the keys apart. */
enum { OF_POSITION, OF_LANDING, OF_FETCH, OF_TRACE_PLACE };

#define IS_ESTIMATED LP_MAX_IDS /* added to a stack */
#define NOT_A_LANDING LP_MAX_IDS
#define MAX_TRACES 65536
#define SEARCH_INTERVAL (20 * LP_MS) /* after one that found no trace */

static uint64_t key_of(uint64_t address, unsigned kind) {
    return address << 2 | kind;
}

/* The interpreter */

static uint32_t frame_at(struct lp_names *names, const struct lp_bytecode *code, uint32_t function,
                         int32_t position) {
    int32_t line = lp_lua_line(code->layout, code->memory, &code->function, position);
    bool is_within = !code->function.defined ||
                     (line >= code->function.defined && line <= code->function.last_defined);
    return !line || is_within ? lp_names_stack(names, 0, function, line) : 0;
}

/* The frame of the instruction at `pc`, if a jump lands there from a line other than that of the
 * instruction before it. */
static uint32_t landing_at(struct lp_names *names, const struct lp_bytecode *code, uint32_t before,
                           int32_t position) {
    if ((uint32_t)position >= code->function.code_size) return NOT_A_LANDING;
    uint32_t landing = frame_at(names, code, lp_frame_of(names, before)->function, position);
    return landing && landing != before && lp_is_jump_target(code, position) ? landing
                                                                             : NOT_A_LANDING;
}

static bool is_about_to_fetch(struct lp_map *known, const struct lp_native_frame *frame,
                              uint64_t pc) {
    uint64_t key = key_of(frame->address, OF_FETCH);
    uint32_t registers = lp_map_get(known, key);
    if (!registers)
        lp_map_put(known, key,
                   registers = lp_fetching_registers(frame->spot) | 1u << LP_SP /* not 0 */);
    for (size_t i = 0; i < LP_PC; i++)
        if (registers >> i & 1 && frame->registers[i] == pc) return true;
    return false;
}

/* A pc points after the instruction that runs, except just after a jump. The instruction before it
 * may then be on a line that hardly ever runs. */
uint32_t lp_interpreted_frame(struct lp_peek *peek, const struct lp_track *track,
                              const struct lp_code_range *range, uint64_t pc,
                              const struct lp_native_frame *running) {
    struct lp_names *names = peek->intake->lanes.names;
    struct lp_map *known = &track->image->code.positions;
    struct lp_bytecode code = {range->layout, &peek->remote.memory, range->function};
    if (lp_lua_traits_of(range->layout)->stores_every_pc)
        return lp_names_stack(names, 0, range->id, 0);
    int32_t position = lp_lua_position(&range->function, pc);
    uint32_t frame = lp_map_get(known, key_of(pc, OF_POSITION));
    if (!frame && (frame = frame_at(names, &code, range->id, position)))
        lp_map_put(known, key_of(pc, OF_POSITION), frame);
    if (!frame || !running || pc == range->function.code) return frame;
    uint32_t landing = lp_map_get(known, key_of(pc, OF_LANDING));
    if (!landing)
        lp_map_put(known, key_of(pc, OF_LANDING),
                   landing = landing_at(names, &code, frame, position + 1));
    return landing != NOT_A_LANDING && is_about_to_fetch(known, running, pc) ? landing : frame;
}

/* Traces */

static uint64_t listing_key(uint64_t tagged_state, uint32_t number) {
    return lp_mix(lp_mix(tagged_state, 0), number);
}

static void list_new_traces(struct lp_known_code *code, const struct lp_traces *traces,
                            uint64_t tagged_state) {
    struct lp_trace trace;
    for (uint32_t number = 1; number < traces->size && code->traces.count < MAX_TRACES; number++) {
        uint64_t key = listing_key(tagged_state, number);
        if (lp_map_get(&code->listed_traces, key) || !lp_trace_numbered(traces, number, &trace))
            continue;
        lp_map_put(&code->listed_traces, key, 1);
        *LP_APPEND(code->traces) =
            (struct lp_known_trace){trace.code, trace.code_size, number, tagged_state};
    }
}

static void forget_traces(struct lp_known_code *code) {
    code->traces.count = 0;
    lp_map_free(&code->listed_traces);
}

static struct lp_traces traces_of(struct lp_peek *peek, const struct lp_track *track,
                                  uint64_t tagged_state) {
    struct lp_remote_runtime *runtime =
        &track->image->runtimes[(tagged_state >> LP_RUNTIME_SHIFT) % LP_MAX_RUNTIMES];
    struct lp_memory *memory = &peek->remote.memory;
    uint64_t global = lp_lua_global(&runtime->layout, memory, tagged_state & LP_ADDRESS_MASK);
    return lp_traces_of(&runtime->layout, memory, global, &runtime->jit.traces);
}

void lp_note_last_trace(struct lp_peek *peek, const struct lp_track *track) {
    struct lp_known_code *code = &track->image->code;
    uint64_t state = track->captures.jit_state;
    if (!state || !track->captures.last_trace ||
        lp_map_get(&code->listed_traces, listing_key(state, track->captures.last_trace)))
        return;
    struct lp_traces traces = traces_of(peek, track, state);
    list_new_traces(code, &traces, state);
}

/* After a flush a number may be another trace's, so a search that fails starts afresh, though not
 * often: the address may be of other code that was generated. */
static const struct lp_known_trace *find_trace(struct lp_peek *peek, const struct lp_track *track,
                                               uint64_t address) {
    struct lp_known_code *code = &track->image->code;
    const struct lp_known_trace *found = lp_code_trace_at(code, address);
    uint64_t state = track->captures.jit_state;
    if (found || !state || peek->intake->now < code->next_trace_search) return found;
    struct lp_traces traces = traces_of(peek, track, state);
    list_new_traces(code, &traces, state);
    if ((found = lp_code_trace_at(code, address))) return found;
    uint64_t began = lp_monotonic();
    forget_traces(code);
    list_new_traces(code, &traces, state);
    if ((found = lp_code_trace_at(code, address))) return found;
    code->next_trace_search =
        peek->intake->now + LP_MAX(SEARCH_INTERVAL, 50 * (lp_monotonic() - began));
    return NULL;
}

static uint32_t describe_place(struct lp_peek *peek, const struct lp_track *track,
                               uint64_t tagged_state, const struct lp_trace_place *place) {
    struct lp_lua_view view = lp_view_of(peek, track, tagged_state);
    struct lp_lua_frame base = place->frames[place->count - 1];
    const struct lp_code_range *range = lp_code_range_at(view.code, base.pc);
    if (base.function) return lp_stack_of_frames(&view, 0, place->frames, place->count);
    if (!range) range = lp_discover_function(&view, base.pc, NULL, 0);
    uint32_t stack = range ? lp_interpreted_frame(peek, track, range, base.pc, NULL) : 0;
    return stack ? lp_stack_of_frames(&view, stack, place->frames, place->count - 1) : 0;
}

struct lp_compiled_frames lp_compiled_frames(struct lp_peek *peek, const struct lp_track *track,
                                             uint64_t address) {
    const struct lp_known_trace *known = find_trace(peek, track, address);
    struct lp_trace trace;
    struct lp_trace_place place;
    if (!known) return (struct lp_compiled_frames){false};
    struct lp_traces traces = traces_of(peek, track, known->state);
    if (!lp_trace_numbered(&traces, known->number, &trace) || !lp_trace_holds(&trace, address)) {
        forget_traces(&track->image->code);
        return (struct lp_compiled_frames){true};
    }
    uint64_t key = key_of(address + lp_trace_key(&trace), OF_TRACE_PLACE);
    uint32_t stack = lp_map_get(&track->image->code.positions, key);
    if (!stack && lp_trace_place(&traces, &trace, address, &place) &&
        (stack = describe_place(peek, track, known->state, &place)))
        lp_map_put(&track->image->code.positions, key, stack |= place.exact ? 0 : IS_ESTIMATED);
    return (struct lp_compiled_frames){true, stack < IS_ESTIMATED, stack % IS_ESTIMATED};
}
