/* Finding an interpreter's pc from x86-64 code. */
#include "src/code/fetches.h"

#include "tests/unit/unit.h"

#define CODE(text) text, sizeof text - 1
#define CALL "\xe8\x00\x01\x00\x00"
#define RET "\xc3"
#define FETCH_RBX "\x8b\x03"
#define FETCH_RCX "\x8b\x01"
#define RCX_FROM(slot) "\x48\x8b\x4c\x24" slot
#define RCX_TO(slot) "\x48\x89\x4c\x24" slot

enum { NONE = -1, IN_RBX = 2, IN_SLOT_0 = 4, IN_SLOT_8 = 6 };

static const struct {
    const char *code;
    size_t size;
    int fetched;
} ways[] = {
    {CODE(FETCH_RBX), IN_RBX},
    {CODE("\x8b\x43\x04"), IN_RBX + 1}, /* the register is a step behind */
    {CODE(RCX_FROM("\x00") FETCH_RCX), IN_SLOT_0},
    {CODE(RCX_FROM("\x08") FETCH_RCX), IN_SLOT_8},
    {CODE(RCX_FROM("\x08") RCX_TO("\x00") CALL RCX_FROM("\x00") FETCH_RCX), IN_SLOT_8},
    {CODE("\x31\xc9" RCX_TO("\x00") RCX_FROM("\x00") FETCH_RCX), NONE},   /* overwritten */
    {CODE("\x8b\x04\x93"), IN_RBX},                                       /* with an index */
    {CODE("\x48\x83\x04\x24\x04" RCX_FROM("\x00") FETCH_RCX), IN_SLOT_0}, /* moved in place */
    {CODE("\x74\x02\xeb\xfc" FETCH_RBX), IN_RBX},                         /* after a loop */
    {CODE("\x74\x01" RET FETCH_RBX), IN_RBX},
    {CODE(RET FETCH_RBX), NONE},
    {CODE("\xff\xe0" FETCH_RBX), NONE},
    {CODE("\xeb\xfe"), NONE},
    {CODE("\x90"), NONE},
};

static uint32_t bytecode[16];

/* `step` is how many instructions further on all copies of the pc are. */
static uint64_t fetch_after(struct lp_known_fetches *known, const char *code, size_t size,
                            int step) {
    Elf64_Phdr segment = {PT_LOAD, PF_R | PF_X, .p_filesz = size, .p_memsz = size};
    struct lp_elf elf = {.segments = &segment, .segment_count = 1, .bias = (uint64_t)code};
    uint32_t *words[] = {bytecode + IN_SLOT_0 + step, bytecode + IN_SLOT_8 + step};
    struct lp_machine_frame frame = {
        (uint64_t)code,
        {[LP_SP] = (uint64_t)words, [LP_RBX] = (uint64_t)(bytecode + IN_RBX + step)}};
    return lp_next_fetch(known, &(struct lp_fetch_question){&elf, &frame, (uint64_t)(words + 2),
                                                            (uint64_t)bytecode, sizeof bytecode});
}

TEST_EACH(the_pc_is_what_the_code_reads_through, LP_COUNT(ways)) {
    struct lp_known_fetches known = {0};
    for (int step = 0; step < 2; step++)
        ck_assert_uint_eq(
            fetch_after(&known, ways[_i].code, ways[_i].size, step),
            ways[_i].fetched == NONE ? 0 : (uint64_t)(bytecode + ways[_i].fetched + step));
}

TEST(more_calls_than_are_remembered_get_their_own_answers) {
    static char code[LP_KNOWN_FETCHES * 2][3];
    struct lp_known_fetches known = {0};
    for (size_t i = 0; i < 2 * LP_COUNT(code); i++) {
        char *own = code[i % LP_COUNT(code)];
        memcpy(own, (char[]){(char)0x8b, 0x43, (char)(i % 8 * 4)}, 3);
        ck_assert_uint_eq(fetch_after(&known, own, 3, 0), (uint64_t)(bytecode + IN_RBX + i % 8));
    }
}
