#include "cli/collect/peek/interpreters.h"

#include "src/lua/bytecode.h"

#define LEAST_SIZE 2500 /* bytes; Lua 5.1 built with -Os has a little more */
#define CERTAIN 64      /* votes */
#define ENOUGH 1024     /* votes for each of the two situations */

/* An old pc that lies in the frame earns only 1, so it stays far below a place that earns these. */
#define FOR_CHANGE 4
#define FOR_INSTRUCTION 16

bool lp_may_be_interpreter(const struct lp_code_spot *spot) {
    if (!spot || spot->block_size < LEAST_SIZE) return false;
    const char *name = spot->routine->name;
    const struct lp_symbol_table *symbols = &spot->routine->elf->symbols;
    /* A host may have renamed the loop, and the compiler may have inlined it. */
    return !name || (symbols->names_loop ? lp_is_name_of_loop(name) : symbols->lua_end != 0);
}

static uint64_t weight_of(const struct lp_interpreter *candidate) {
    return (candidate->votes[0] + candidate->votes[1]) * candidate->size;
}

/* Another function may hold such an address by chance, but it is smaller, and does so less often.
 */
const struct lp_interpreter *lp_interpreter_in(const lp_interpreters *all,
                                               const struct lp_native_elf *elf) {
    const struct lp_interpreter *best = NULL;
    LP_EACH (each, *all)
        if (each->elf == elf && weight_of(each) && (!best || weight_of(each) > weight_of(best)))
            best = each;
    return best;
}

bool lp_interpreter_is_certain(const struct lp_interpreter *interpreter) {
    return interpreter->votes[0] + interpreter->votes[1] >= CERTAIN;
}

static struct lp_interpreter *candidate_at(lp_interpreters *all, const struct lp_code_spot *spot) {
    LP_EACH (each, *all)
        if (each->elf == spot->routine->elf && each->block == spot->block) return each;
    struct lp_interpreter *added = LP_APPEND(*all);
    *added = (struct lp_interpreter){spot->routine->elf, spot->block, spot->block_size};
    return added;
}

/* The registers, and then the words of the frame. 0 for one that the frame does not have. */
static uint64_t value_at(const struct lp_unwinding *unwinding, size_t frame, size_t place) {
    const uint64_t *registers = unwinding->frames[frame].registers;
    uint64_t word = 0, address = registers[LP_SP] + 8 * (place - LP_PC);
    if (place < LP_PC) return registers[place];
    uint64_t top = frame + 1 < unwinding->count ? unwinding->frames[frame + 1].registers[LP_SP] : 0;
    if (address + sizeof word * LP_PUSHED_WORDS < top &&
        !lp_rule_saves_at(&unwinding->frames[frame].spot->rule, top - address))
        lp_stack_word(&unwinding->stack, address, &word);
    return word;
}

/* A function that the loop has called may still have the loop's registers. LuaJIT's loop is written
 * by hand, and always has its pc in the same one. */
static bool counts(const struct lp_unwinding *unwinding, size_t frame, size_t place,
                   const struct lp_code_range *range) {
    if (lp_lua_is_jit(range->layout) && place != LP_LUAJIT_PC) return false;
    return place >= LP_PC ||
           (frame + 1 < unwinding->count && unwinding->frames[frame + 1].registers[place] !=
                                                unwinding->frames[frame].registers[place]);
}

static bool follows_held_instruction(const struct lp_native_frame *frame, struct lp_memory *memory,
                                     const struct lp_code_range *range, uint64_t pc) {
    uint64_t word = pc > range->first ? lp_peek(memory, pc - 4, 4) : 0;
    for (size_t i = 0; word && i < LP_PC; i++)
        if (frame->registers[i] == word) return true;
    return false;
}

/* While the loop makes one call over and over, an old pc in its frame is as steady as the true one.
 */
static bool follows_call(struct lp_memory *memory, const struct lp_code_range *range, uint64_t pc) {
    struct lp_bytecode code = {range->layout, memory, range->function};
    int32_t position = lp_lua_position(&range->function, pc);
    return position >= 0 && lp_instruction_at(&code, position).action == LP_DOES_CALL;
}

void lp_interpreters_vote(lp_interpreters *all, const struct lp_known_code *code,
                          struct lp_memory *memory, const struct lp_unwinding *unwinding,
                          size_t frame) {
    struct lp_interpreter *candidate = candidate_at(all, unwinding->frames[frame].spot);
    bool is_running = frame == 0, has_vote = false;
    if (candidate->votes[is_running] == ENOUGH) return;
    for (size_t at = 0; at < LP_PC_PLACES; at++) {
        uint64_t value = value_at(unwinding, frame, at);
        const struct lp_code_range *range = lp_code_range_at(code, value);
        if (!range || !counts(unwinding, frame, at, range)) continue;
        has_vote = true;
        candidate->family = range->layout->family;
        bool fits = follows_held_instruction(&unwinding->frames[frame], memory, range, value) ||
                    (!is_running && follows_call(memory, range, value));
        candidate->merits[is_running][at] +=
            1 + FOR_CHANGE * (value != candidate->last_values[at]) + FOR_INSTRUCTION * fits;
        candidate->last_values[at] = value;
    }
    candidate->votes[is_running] += has_vote;
}

/* What was seen in the other situation only breaks a tie. */
static uint64_t merit(const struct lp_interpreter *interpreter, bool is_running, size_t at) {
    return (uint64_t)interpreter->merits[is_running][at] << 20 |
           interpreter->merits[!is_running][at] << 1 | (at < LP_PC);
}

/* A compiler may keep the pc from before an instruction's fetch beside the one from after it. While
 * the loop calls a helper, the two look alike, but only the later has done well in the loop itself.
 */
static uint64_t advanced(const struct lp_interpreter *interpreter,
                         const struct lp_unwinding *unwinding, size_t frame, size_t place) {
    uint64_t pc = value_at(unwinding, frame, place);
    for (size_t at = 0; at < LP_PC; at++)
        if (value_at(unwinding, frame, at) == pc + 4 &&
            interpreter->merits[true][at] > interpreter->merits[true][place])
            return pc + 4;
    return pc;
}

/* A place of little merit may hold an old pc, so it does not count even if no other has one. */
const struct lp_code_range *lp_interpreter_position(const struct lp_interpreter *interpreter,
                                                    const struct lp_known_code *code,
                                                    const struct lp_unwinding *unwinding,
                                                    size_t frame, uint64_t *pc) {
    const struct lp_code_range *found = NULL;
    uint64_t greatest = 0, of_found = 0;
    for (size_t at = 0; at < LP_PC_PLACES; at++) {
        uint64_t own = merit(interpreter, frame == 0, at), value = value_at(unwinding, frame, at);
        greatest = LP_MAX(greatest, own);
        if (own <= of_found || (interpreter->family == LP_LUA_JIT && at != LP_LUAJIT_PC)) continue;
        const struct lp_code_range *range = lp_code_range_at(code, value);
        if (!range) continue;
        found = range;
        of_found = own;
        *pc = frame && interpreter->family != LP_LUA_JIT
                  ? advanced(interpreter, unwinding, frame, at)
                  : value;
    }
    return of_found > greatest / 8 ? found : NULL;
}

uint64_t lp_interpreter_values(const struct lp_interpreter *interpreter,
                               const struct lp_unwinding *unwinding, size_t frame,
                               uint64_t values[LP_PC_PLACES]) {
    size_t best = LP_LUAJIT_PC;
    for (size_t at = 0; at < LP_PC_PLACES; at++) {
        values[at] = value_at(unwinding, frame, at);
        if (interpreter->family != LP_LUA_JIT &&
            merit(interpreter, frame == 0, at) > merit(interpreter, frame == 0, best))
            best = at;
    }
    return values[best];
}
