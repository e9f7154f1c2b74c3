/* instructions_aarch64.c: see instructions.h. */
#include "cli/native/instructions.h"

#include "cli/native/unwind.h"
#include "src/arch/aarch64_decode.h"

#define LOOK_AHEAD 6     /* machine instructions */
#define LOOK_BACK 8      /* for where a call's pointer came from */
#define STUB_LENGTH 6    /* the most that a linker's stub has */
#define ROUTINE_SIZE 256 /* bytes, more than any of LuaJIT's small routines */
#define CALL_NUMBER 8    /* the register that has it */

const uint64_t lp_perf_registers = (UINT64_C(1) << LP_REGISTERS) - 1;

unsigned lp_register_in_capture(unsigned place) {
    return place;
}

/* The instruction that is `distance` of them after the spot's. */
static uint32_t word_at(const struct lp_code_spot *spot, int64_t distance) {
    uint32_t word;
    uint64_t end = (spot->address / LP_A64_SIZE + 1 + (uint64_t)distance) * LP_A64_SIZE;
    lp_code_before(spot->routine->elf, end, (uint8_t *)&word, sizeof word);
    return word;
}

/* A bit for each general register that an instruction sets, apart from a base that it advances. */
static uint32_t changes_of(uint32_t word) {
    uint32_t first = 1u << lp_a64_destination(word);
    bool loads_integer = lp_a64_loads(word) && !lp_a64_field(word, 26, 1);
    if (lp_a64_moves_pair(word)) return loads_integer ? first | 1u << lp_a64_field(word, 10, 5) : 0;
    return lp_a64_is_arithmetic(word) || (lp_a64_moves_one(word) && loads_integer) ? first : 0;
}

/* Calls */

/* Moves `*distance` back to the instruction that set a register, and returns that, or 0. */
static uint32_t setter_of(const struct lp_code_spot *spot, int64_t *distance, unsigned number) {
    while (--*distance >= -LOOK_BACK) {
        uint32_t word = word_at(spot, *distance);
        if (changes_of(word) >> number & 1) return word;
    }
    return 0;
}

/* Code that was compiled with -fno-plt loads a fixed callee from the table of imports. */
static bool calls_import(const struct lp_code_spot *spot, uint32_t call) {
    int64_t distance = 0;
    uint32_t load = setter_of(spot, &distance, lp_a64_source(call));
    return lp_a64_moves_one(load) &&
           lp_a64_is_adrp(setter_of(spot, &distance, lp_a64_source(load)));
}

void lp_read_call(struct lp_code_spot *spot) {
    uint64_t start = spot->address + 1 - LP_A64_SIZE;
    uint32_t word = start % LP_A64_SIZE ? 0 : word_at(spot, 0);
    if (lp_a64_is_call(word)) spot->callee = lp_a64_target(word, start);
    spot->calls_pointer = lp_a64_is_indirect_call(word) && !calls_import(spot, word);
}

/* The linker writes no rules for its stubs, which end in `br x17` and leave the stack alone. */
struct lp_unwind_rule lp_rule_from_code(const struct lp_code_spot *spot) {
    for (int distance = 0; distance < STUB_LENGTH; distance++) {
        uint32_t word = word_at(spot, distance);
        if (word == 0xd61f0220) return lp_rule_at_entry();
        if (lp_a64_is_indirect(word) || lp_a64_target(word, spot->address)) break;
    }
    return (struct lp_unwind_rule){LP_RULE_UNKNOWN};
}

long lp_system_call_at(const struct lp_native_frame *frame) {
    if (!frame->spot) return LP_NO_SYSTEM_CALL;
    return word_at(frame->spot, -1) == LP_A64_SVC ? (int)frame->registers[CALL_NUMBER]
                                                  : LP_NO_SYSTEM_CALL;
}

/* Interpreters */

static bool fetches(uint32_t word) {
    bool loads_and_steps = (word & 0xfffffc00) == 0xb8404400; /* ldr w, [x], 4 */
    bool loads = (word & 0xfffffc00) == 0xb9400000;           /* ldr w, [x] */
    bool steps = (word & 0xfffffc00) == 0x91001000;           /* add x, x, 4 */
    return loads_and_steps || loads || (steps && lp_a64_source(word) == lp_a64_destination(word));
}

/* Both ways of a condition are tried. */
static uint32_t fetches_from(const struct lp_code_spot *spot, int64_t distance, int steps) {
    uint32_t word = steps ? word_at(spot, distance) : 0;
    if (!word || lp_a64_is_call(word) || lp_a64_is_indirect(word)) return 0;
    uint64_t target = lp_a64_target(word, spot->address + (uint64_t)distance * LP_A64_SIZE);
    uint32_t later = lp_a64_is_jump(word) ? 0 : fetches_from(spot, distance + 1, steps - 1);
    if (target)
        later |= fetches_from(spot, (int64_t)(target - spot->address) / LP_A64_SIZE, steps - 1);
    return (uint32_t)fetches(word) << lp_a64_source(word) | (later & ~changes_of(word));
}

uint32_t lp_fetching_registers(const struct lp_code_spot *spot) {
    return fetches_from(spot, 0, LOOK_AHEAD);
}

/* The register keeps an address long after the return, so the call must lead to just here. */
uint64_t lp_return_of_routine(const struct lp_unwinding *unwinding, struct lp_memory *memory) {
    const struct lp_native_frame *frame = unwinding->frames;
    uint64_t address = frame->registers[LP_RETURN_COLUMN], call = address - LP_A64_SIZE;
    bool is_in_loop = call - frame->address + frame->spot->block_size < 2 * frame->spot->block_size;
    uint32_t word = is_in_loop ? 0 : (uint32_t)lp_peek(memory, call, LP_A64_SIZE);
    bool leads_here =
        lp_a64_is_call(word) && frame->address - lp_a64_target(word, call) < ROUTINE_SIZE;
    return leads_here ? address : 0;
}

/* Such a function returns the base of a frame: `mov x19, x0` follows the call. */
bool lp_luajit_only_guards(const struct lp_code_spot *call) {
    return word_at(call, 1) == 0xaa0003f3;
}

bool lp_luajit_callee(const struct lp_native_frame *frame, uint64_t *function) {
    (void)frame, (void)function;
    return false;
}
