/* aarch64.c: the instructions that compilers use for integers and pointers, as operations. */
#include <elf.h>
#include <string.h>

#include "src/code/operations.h"

#define SIZE 4
#define SP 31
#define PAGE_MASK UINT64_C(0xfff)

struct a64_translation {
    uint32_t word;
    uint64_t address;
    struct lp_operations *out;
    uint8_t width;
};

static uint32_t field(uint32_t word, unsigned from, unsigned bits) {
    return word >> from & ((1u << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned from, unsigned bits) {
    int64_t sign = INT64_C(1) << (bits - 1);
    return ((int64_t)field(word, from, bits) ^ sign) - sign;
}

/* In most places the number of the stack pointer stands for zero. */
static uint8_t register_at(const struct a64_translation *work, unsigned from) {
    return field(work->word, from, 5) == SP ? LP_NO_REGISTER : (uint8_t)field(work->word, from, 5);
}

static uint8_t base_at(const struct a64_translation *work, unsigned from) {
    return (uint8_t)field(work->word, from, 5);
}

static void add(struct a64_translation *work, enum lp_operation_kind kind, uint8_t subject,
                uint8_t base, int64_t number) {
    lp_operations_add(work->out, (struct lp_operation){kind, subject, base, work->width, number});
}

static void read_register(struct a64_translation *work, unsigned from) {
    add(work, LP_DO_READ, LP_NO_REGISTER, register_at(work, from), 0);
}

static void spoil_result(struct a64_translation *work) {
    add(work, LP_DO_SET, register_at(work, 0), LP_ANY_REGISTER, 0);
}

static bool is_adrp(uint32_t word) {
    return (word & 0x9f000000) == 0x90000000;
}

/* Of adr or adrp. */
static uint64_t address_made(uint32_t word, uint64_t address) {
    uint64_t distance = (uint64_t)(signed_field(word, 5, 19) * 4 + field(word, 29, 2));
    return is_adrp(word) ? (address & ~PAGE_MASK) + (distance << 12) : address + distance;
}

static void move_wide(struct a64_translation *work) {
    uint32_t word = work->word, which = field(word, 29, 2);
    uint64_t number = (uint64_t)field(word, 5, 16) << (16 * field(word, 21, 2));
    if (which == 3)
        spoil_result(work);
    else
        add(work, LP_DO_SET, register_at(work, 0), LP_NO_REGISTER,
            (int64_t)(which ? number : ~number));
}

/* A mask of the lowest bits is the only number that is worked out. */
static void mask_bits(struct a64_translation *work, bool is_logical) {
    uint32_t word = work->word, ones = field(word, 10, 6) + 1;
    if (!field(word, 16, 6) && ones < 32 && (is_logical || field(word, 29, 2) == 2))
        add(work, LP_DO_READ, LP_NO_REGISTER, LP_NO_REGISTER, (INT64_C(1) << ones) - 1);
    if (!is_logical && !field(word, 16, 6) && ones == 32) { /* it only widens */
        add(work, LP_DO_SET, register_at(work, 0), register_at(work, 5), 0);
        return;
    }
    read_register(work, 5);
    spoil_result(work);
}

static void compute_with_number(struct a64_translation *work) {
    uint32_t word = work->word;
    int64_t number = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
    switch (field(word, 23, 3)) {
    case 0:
    case 1:
        add(work, LP_DO_SET, register_at(work, 0), LP_NO_REGISTER,
            (int64_t)address_made(word, work->address));
        break;
    case 2:
        add(work, LP_DO_SET, field(word, 29, 1) ? register_at(work, 0) : base_at(work, 0),
            base_at(work, 5), field(word, 30, 1) ? -number : number);
        break;
    case 5: move_wide(work); break;
    default: mask_bits(work, field(word, 23, 3) == 4); break;
    }
}

static void compute(struct a64_translation *work) {
    uint32_t word = work->word;
    bool is_comparison = (word & 0x1fe00000) == 0x1a400000,
         has_one_source = (word & 0x5fe00000) == 0x5ac00000;
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) { /* mov */
        add(work, LP_DO_SET, register_at(work, 0), register_at(work, 16), 0);
    } else if ((word & 0xffe0ffff) == 0x8b2063ff) { /* add sp, sp, a register */
        add(work, LP_DO_ADD, SP, register_at(work, 16), 0);
    } else if ((word & 0x3fe0001f) == 0x0b20001f) { /* any other sum that it takes */
        add(work, LP_DO_SET, SP, LP_ANY_REGISTER, 0);
    } else if ((word & 0x7fe0fc00) == 0x0b000000) { /* add */
        add(work, LP_DO_SET, LP_SCRATCH_REGISTER, register_at(work, 5), 0);
        add(work, LP_DO_ADD, LP_SCRATCH_REGISTER, register_at(work, 16), 0);
        add(work, LP_DO_SET, register_at(work, 0), LP_SCRATCH_REGISTER, 0);
    } else {
        read_register(work, 5);
        if (!has_one_source && !(is_comparison && field(word, 11, 1))) read_register(work, 16);
        if ((word & 0x1f000000) == 0x1b000000) read_register(work, 10);
        if (!is_comparison) spoil_result(work);
    }
}

static void transfer(struct a64_translation *work, bool is_load, unsigned from, uint8_t base,
                     int64_t offset) {
    uint8_t vector = is_load ? LP_NO_REGISTER : LP_ANY_REGISTER;
    add(work, is_load ? LP_DO_LOAD : LP_DO_STORE,
        field(work->word, 26, 1) ? vector : register_at(work, from), base, offset);
}

/* `mode` is 1 if the base moves afterwards, and 3 if it moves first. */
static void transfer_indexed(struct a64_translation *work, bool is_load, unsigned mode,
                             int64_t offset, bool is_pair) {
    uint8_t base = base_at(work, 5);
    add(work, LP_DO_SET, LP_SCRATCH_REGISTER, base, mode == 1 ? 0 : offset);
    if (mode & 1) add(work, LP_DO_SET, base, base, offset);
    transfer(work, is_load, 0, LP_SCRATCH_REGISTER, 0);
    if (is_pair) transfer(work, is_load, 10, LP_SCRATCH_REGISTER, work->width);
}

static void load_or_store(struct a64_translation *work) {
    uint32_t word = work->word, size = field(word, 30, 2);
    bool is_vector = field(word, 26, 1), is_load = field(word, 22, is_vector ? 1 : 2);
    if (field(word, 27, 3) == 5) {
        work->width = (uint8_t)(4 << (is_vector ? size : size >> 1));
        transfer_indexed(work, field(word, 22, 1), field(word, 23, 2),
                         signed_field(word, 15, 7) * work->width, true);
        return;
    }
    work->width = (uint8_t)(is_vector && field(word, 23, 1) ? 16 : 1 << size);
    if (field(word, 27, 3) != 7) {
        if (!is_vector) spoil_result(work);
    } else if (field(word, 24, 1)) {
        transfer(work, is_load, 0, base_at(work, 5), (int64_t)field(word, 10, 12) * work->width);
    } else if (!field(word, 21, 1)) {
        transfer_indexed(work, is_load, field(word, 10, 2), signed_field(word, 12, 9), false);
    } else {
        read_register(work, 5);
        read_register(work, 16);
        transfer(work, is_load, 0, LP_ANY_REGISTER, 0);
    }
}

static void lead(struct a64_translation *work, enum lp_operation_kind kind, int64_t words) {
    add(work, kind, LP_NO_REGISTER, LP_NO_REGISTER,
        (int64_t)(work->address + (uint64_t)words * SIZE));
}

static void branch(struct a64_translation *work) {
    uint32_t word = work->word, which = field(word, 21, 2);
    if ((word & 0x7c000000) == 0x14000000) {
        lead(work, word >> 31 ? LP_DO_CALL : LP_DO_JUMP, signed_field(word, 0, 26));
    } else if ((word & 0x7c000000) == 0x34000000) { /* on a register, or on one bit of it */
        read_register(work, 0);
        lead(work, LP_DO_BRANCH, signed_field(word, 5, field(word, 25, 1) ? 14 : 19));
    } else if (word >> 24 == 0x54) {
        lead(work, LP_DO_BRANCH, signed_field(word, 5, 19));
    } else if (word >> 25 == 0x6b) {
        add(work,
            which == 2 ? LP_DO_RETURN
            : which    ? LP_DO_CALL
                       : LP_DO_JUMP,
            LP_NO_REGISTER, register_at(work, 5), 0);
    } else if (word >> 21 == 0x6a1) { /* brk */
        add(work, LP_DO_TRAP, LP_NO_REGISTER, LP_NO_REGISTER, 0);
    } else if (word >> 21 == 0x6a9) { /* mrs */
        spoil_result(work);
    }
}

/* Of floats and vectors, only the moves from and to integers matter. */
static void convert(struct a64_translation *work) {
    uint32_t word = work->word, which = field(word, 16, 3), copy = field(word, 11, 4);
    bool is_conversion = (word & 0x7f20fc00) == 0x1e200000,
         is_copy = (word & 0xbfe08400) == 0x0e000400;
    if ((is_conversion && (which == 2 || which == 3 || which == 7)) ||
        (is_copy && (copy == 1 || copy == 3)))
        read_register(work, 5);
    else if (is_conversion || (is_copy && copy))
        spoil_result(work);
}

static size_t translate(struct lp_code code, struct lp_operations *out) {
    struct a64_translation work = {0, code.address, out};
    if (code.size < SIZE) return 0;
    memcpy(&work.word, code.bytes, SIZE);
    switch (field(work.word, 25, 4)) {
    case 8:
    case 9: compute_with_number(&work); break;
    case 10:
    case 11: branch(&work); break;
    case 4:
    case 6:
    case 12:
    case 14: load_or_store(&work); break;
    case 5:
    case 13: compute(&work); break;
    case 7:
    case 15: convert(&work); break;
    default: break;
    }
    return SIZE;
}

/* An address is made of its page and an addition. */
static size_t find_reference(struct lp_code code, const uint64_t *addresses, size_t count) {
    for (size_t at = -code.address % SIZE; at + SIZE <= code.size; at += SIZE) {
        uint32_t word;
        memcpy(&word, code.bytes + at, SIZE);
        if ((word & 0x1f000000) != 0x10000000) continue;
        uint64_t made = address_made(word, code.address + at);
        for (size_t i = 0; i < count; i++)
            if (made == (is_adrp(word) ? addresses[i] & ~PAGE_MASK : addresses[i])) return at;
    }
    return code.size;
}

uint8_t lp_register_of_dwarf(uint8_t number) {
    return number;
}

const struct lp_translator lp_translator = {EM_AARCH64, {0, 1, 2, 3, 4, 5}, 0, SP, 0xbff80000,
                                            translate,  find_reference};
