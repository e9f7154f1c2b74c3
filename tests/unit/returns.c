/* Unwinding x86-64 code that has no tables. */
#include "src/search/returns.h"

#include "tests/unit/unit.h"

#define START 4096

struct function {
    struct lp_memory memory;
    const char *code;
    size_t size;
};

/* Traps lie all around it. */
static bool read_code(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    const struct function *function = (const struct function *)memory;
    for (uint64_t i = 0, at = address - START; i < size; i++, at++)
        ((uint8_t *)out)[i] = at < function->size ? (uint8_t)function->code[at] : 0xcc;
    return true;
}

#define CODE(text) text, sizeof text - 1
#define CALL "\xe8\x00\x01\x00\x00"
#define CALL_RAX "\xff\xd0"
#define PUSH_RBX "\x53"
#define POP_RBX "\x5b"
#define TAKE_16 "\x48\x83\xec\x10"
#define GIVE_16 "\x48\x83\xc4\x10"
#define RET "\xc3"
#define NEXT_FUNCTION PUSH_RBX CALL POP_RBX RET

static const struct {
    const char *code;
    size_t size;
    unsigned at;
    bool has_called;
    enum lp_return end;
    unsigned base, frame;
    int rbx_at;
} frames[] = {
    {CODE(RET), 0, false, LP_RETURN_FOUND, LP_SP, 8, 0},
    {CODE(PUSH_RBX TAKE_16 CALL GIVE_16 POP_RBX RET), 0, false, LP_RETURN_FOUND, LP_SP, 8, 0},
    {CODE(PUSH_RBX TAKE_16 CALL GIVE_16 POP_RBX RET), 1, false, LP_RETURN_FOUND, LP_SP, 16, -16},
    {CODE(PUSH_RBX TAKE_16 CALL GIVE_16 POP_RBX RET), 10, true, LP_RETURN_FOUND, LP_SP, 32, -16},
    {CODE(CALL "\xc9" RET), 5, true, LP_RETURN_FOUND, LP_RBP, 16, 0},          /* leave */
    {CODE(CALL POP_RBX "\xff\xe0"), 5, true, LP_RETURN_FOUND, LP_SP, 16, -16}, /* a tail call */
    {CODE(CALL "\xff\xe0"), 5, true, LP_RETURN_UNKNOWN},                       /* a switch */
    {CODE(CALL_RAX "\xff\xe0"), 2, true, LP_RETURN_UNKNOWN},
    {CODE(CALL NEXT_FUNCTION), 5, true, LP_RETURN_UNKNOWN},         /* as to exit */
    {CODE(CALL_RAX CALL NEXT_FUNCTION), 2, true, LP_RETURN_NEVER},  /* as to main */
    {CODE("\x90\x90\x90\x90\x90" RET), 5, true, LP_RETURN_UNKNOWN}, /* no call */
    {CODE("\xeb\xfe"), 0, false, LP_RETURN_UNKNOWN},                /* a loop */
    /* It goes on in another function, which saves the register in another place. */
    {CODE(CALL POP_RBX TAKE_16 PUSH_RBX CALL POP_RBX GIVE_16 RET), 5, true, LP_RETURN_FOUND, LP_SP,
     16, -16},
    /* The branch leads to a call that never returns. */
    {CODE("\x75\x02" POP_RBX RET CALL NEXT_FUNCTION), 0, false, LP_RETURN_FOUND, LP_SP, 16, -16},
};

TEST_EACH(a_frame_is_measured_on_its_way_to_the_return, LP_COUNT(frames)) {
    struct function function = {{read_code}, frames[_i].code, frames[_i].size};
    struct lp_unwind_rules rules;
    ck_assert_int_eq(
        lp_find_return(&function.memory, START + frames[_i].at, frames[_i].has_called, &rules),
        frames[_i].end);
    if (frames[_i].end != LP_RETURN_FOUND) return;
    ck_assert_uint_eq(rules.cfa_register, frames[_i].base);
    ck_assert_uint_eq(rules.cfa_offset, frames[_i].frame);
    ck_assert_int_eq(rules.saved_at[LP_RBX], frames[_i].rbx_at);
}

/* The sanitizers judge most of this. */
TEST(any_bytes_can_be_followed) {
    int found = 0;
    char code[512];
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        struct function function = {{read_code}, code, sizeof code};
        struct lp_unwind_rules rules;
        random_fill(&seed, (uint8_t *)code, sizeof code);
        found += lp_find_return(&function.memory, START + 8, false, &rules) == LP_RETURN_FOUND;
    }
    EXPECT(found > 0 && found < 2500, "%d returns", found);
}
