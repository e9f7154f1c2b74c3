/* The reader of unwind tables, on a made-up object with one function. */
#include "src/elf/unwind.h"

#include <stddef.h>

#include "tests/unit/unit.h"

#define CODE_SIZE 64
#define SAVED 3 /* a register that the function saves */
#define RETURN (LP_DWARF_REGISTERS - 1)

struct made_up_object {
    uint8_t code[CODE_SIZE];
    struct {
        uint8_t forms[4];
        int32_t frames, count, function, entry;
    } table;
    struct {
        uint32_t length, id;
        uint8_t fields[16];
    } common;
    struct {
        uint32_t length, common;
        int32_t start, size;
        uint8_t fields[16];
    } entry;
};

#define AT(member) ((int32_t)offsetof(struct made_up_object, member))

// clang-format off
static const struct made_up_object sound = {
    .table = {{1, 0x1b, 0x03, 0x3b}, 0, 1, -AT(table), AT(entry) - AT(table)},
    .common = {20, 0, {1, 'z', 'R', 0, 1, 0x78, RETURN, 1, 0x1b,
                       0x0c, LP_SP, 8, /* the frame is one word */
                       0x80 | RETURN, 1}},              /* which is the return address */
    .entry = {28, AT(entry.common) - AT(common), -AT(entry.start), CODE_SIZE,
              {0, 0x44, 0x0e, 32, 0x80 | SAVED, 2, /* from byte 4 it is four words */
               0x50, 0x0a, 0x0e, 8, 0xc0 | SAVED,  /* from 20 it is one again */
               0x48, 0x0b}}};                      /* and from 28 four */
// clang-format on

static const Elf64_Phdr segments[] = {
    {PT_LOAD, PF_R | PF_X, .p_filesz = sizeof sound, .p_memsz = sizeof sound},
    {PT_GNU_EH_FRAME, PF_R, .p_vaddr = offsetof(struct made_up_object, table)}};

static struct lp_elf elf_of(const struct made_up_object *object) {
    return (struct lp_elf){segments, LP_COUNT(segments), .bias = (uintptr_t)object};
}

TEST(a_function_is_found_from_any_of_its_bytes_and_no_other) {
    struct lp_elf elf = elf_of(&sound);
    for (uint64_t offset = 0; offset < CODE_SIZE; offset++) {
        struct lp_code function = lp_elf_function_at(&elf, elf.bias + offset);
        EXPECT(function.address == elf.bias && function.size == CODE_SIZE, "at %" PRIu64, offset);
    }
    ck_assert_uint_eq(lp_elf_function_at(&elf, elf.bias - 1).size, 0);
    ck_assert_uint_eq(lp_elf_function_at(&elf, elf.bias + CODE_SIZE).size, 0);
}

static const struct {
    uint64_t after_call, words, saved;
} calls[] = {{4, 1, 7}, {5, 4, 102}, {20, 4, 102}, {21, 1, 7}, {29, 4, 102}, {CODE_SIZE, 4, 102}};

TEST_EACH(a_frame_is_unwound_by_the_rules_at_its_call, LP_COUNT(calls)) {
    static struct lp_known_calls known;
    const uint64_t stack[] = {100, 101, 102, 103};
    struct lp_elf elf = elf_of(&sound);
    for (int round = 0; round < 2; round++) { /* the second finds the rules known */
        struct lp_machine_frame frame = {elf.bias + calls[_i].after_call,
                                         {[SAVED] = 7, [LP_SP] = (uintptr_t)stack}};
        ck_assert(lp_elf_unwind(&elf, &known, &frame));
        ck_assert_uint_eq(frame.return_address, stack[calls[_i].words - 1]);
        ck_assert_uint_eq(frame.registers[SAVED], calls[_i].saved);
        ck_assert_uint_eq(frame.registers[LP_SP], (uintptr_t)(stack + calls[_i].words));
        ck_assert(!lp_elf_unwind(&elf, &known, &frame));
    }
}

TEST(a_damaged_table_leads_nowhere_outside_the_object_and_the_stack) {
    static uint64_t stack[8200]; /* more than the largest frame */
    static struct lp_known_calls known;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        struct made_up_object *object = exact_copy(&sound, sizeof sound);
        for (int i = 0; i < 2; i++)
            random_fill(
                &seed,
                (uint8_t *)object + CODE_SIZE + random_below(&seed, sizeof sound - CODE_SIZE), 1);
        struct lp_elf elf = elf_of(object);
        struct lp_machine_frame frame = {elf.bias + 30, {[LP_SP] = (uintptr_t)stack}};
        struct lp_code function = lp_elf_function_at(&elf, elf.bias + 30);
        memset((void *)known.return_addresses, 0, sizeof known.return_addresses);
        lp_elf_unwind(&elf, &known, &frame);
        EXPECT(!function.size || function.address - elf.bias + function.size <= sizeof sound,
               "a function outside the object, in round %d", round);
        EXPECT(frame.registers[LP_SP] - (uintptr_t)stack < sizeof stack,
               "a frame outside the stack, in round %d", round);
        free(object);
    }
}
