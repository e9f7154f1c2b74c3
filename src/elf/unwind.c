#include "src/elf/unwind.h"

#include <stdatomic.h>
#include <string.h>

#define LARGEST_FRAME 65536
#define MOST_REMEMBERED 2
#define MOST_TRIES 4
#define BEING_WRITTEN 1

enum { POINTER_SIZE_BITS = 0x0f, FOUR_SIGNED_BYTES = 0x0b, FROM_HERE = 0x10, FROM_TABLE = 0x30 };

// clang-format off
enum {
    CFA_NOP, CFA_ADVANCE_1 = 2, CFA_ADVANCE_2, CFA_ADVANCE_4, CFA_SAVED_ANY, CFA_RESTORED_ANY,
    CFA_REMEMBER = 10, CFA_RECALL,
    CFA_DEFINE, CFA_DEFINE_REGISTER, CFA_DEFINE_OFFSET, CFA_SIGN_RETURN = 0x2d, CFA_ARGUMENTS_SIZE,
    CFA_ADVANCE = 0x40, CFA_SAVED = 0x80, CFA_RESTORED = 0xc0 /* with an operand in six bits */
};
// clang-format on

/* Reads past its end as zeros. */
struct table_cursor {
    const uint8_t *at, *end;
    uint64_t address; /* loaded, of `at` */
};

/* A function's entry, with what it shares with others. */
struct unwind_entry {
    uint64_t start, size;
    struct table_cursor common, own; /* the instructions */
    uint64_t code_unit;
    int64_t data_unit;
    uint64_t return_register;
};

static struct table_cursor cursor_at(const struct lp_elf *elf, uint64_t address) {
    struct lp_code bytes = lp_elf_bytes(elf, address - elf->bias, PF_R);
    return (struct table_cursor){bytes.bytes, bytes.size ? bytes.bytes + bytes.size : NULL,
                                 address};
}

static void skip(struct table_cursor *cursor, uint64_t size) {
    if (size > (size_t)(cursor->end - cursor->at)) size = (size_t)(cursor->end - cursor->at);
    if (size) cursor->at += size;
    cursor->address += size;
}

static inline uint64_t take(struct table_cursor *cursor, size_t size) {
    uint64_t value = 0;
    if ((size_t)(cursor->end - cursor->at) >= size) memcpy(&value, cursor->at, size);
    skip(cursor, size);
    return value;
}

static uint64_t take_leb(struct table_cursor *cursor, bool is_signed) {
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80 && shift < 63; shift += 7)
        value |= ((byte = take(cursor, 1)) & 0x7f) << shift;
    return is_signed && byte & 0x40 ? value | ~UINT64_C(0) << shift : value;
}

static uint64_t take_relative(struct table_cursor *cursor, uint64_t base) {
    return base + (uint64_t)(int64_t)(int32_t)take(cursor, 4);
}

/* Limits the cursor to the record that starts with its length. */
static struct table_cursor record_at(const struct lp_elf *elf, uint64_t address) {
    struct table_cursor record = cursor_at(elf, address), end;
    uint64_t length = take(&record, 4);
    end = record;
    skip(&end, length);
    record.end = end.at;
    return record;
}

/* Every linker sorts the functions in a table of this one form. `next` gets the start of the
 * following function, if there is one. */
static uint64_t search_table(const struct lp_elf *elf, uint64_t address, uint64_t *next) {
    const Elf64_Phdr *segment = lp_elf_segment(elf, PT_GNU_EH_FRAME);
    if (!segment) return 0;
    uint64_t base = elf->bias + segment->p_vaddr, found = 0;
    struct table_cursor table = cursor_at(elf, base);
    if (take(&table, 4) != (1 | (FROM_HERE | FOUR_SIGNED_BYTES) << 8 | 3 << 16 |
                            (uint32_t)(FROM_TABLE | FOUR_SIGNED_BYTES) << 24))
        return 0;
    skip(&table, 4);
    for (uint64_t low = 0, high = take(&table, 4); low < high;) {
        uint64_t middle = (low + high) / 2;
        struct table_cursor row = table;
        skip(&row, middle * 8);
        uint64_t start = take_relative(&row, base);
        if (start > address) {
            *next = start;
            high = middle;
        } else {
            found = take_relative(&row, base);
            low = middle + 1;
        }
    }
    return found;
}

/* Letters name the fields of the common part. The one for "R" tells how addresses are written. */
static bool read_common(struct table_cursor common, struct unwind_entry *entry) {
    if (take(&common, 4) != 0 || take(&common, 1) != 1) return false;
    struct table_cursor letters = common;
    while (take(&common, 1)) continue;
    entry->code_unit = take_leb(&common, false);
    entry->data_unit = (int64_t)take_leb(&common, true);
    entry->return_register = take(&common, 1);
    if (take(&letters, 1) != 'z') return false;
    uint64_t size = take_leb(&common, false), letter;
    entry->common = common;
    skip(&entry->common, size);
    while ((letter = take(&letters, 1)) == 'P' || letter == 'L') {
        uint64_t form = take(&common, 1) & POINTER_SIZE_BITS;
        if (letter == 'P') skip(&common, (form & 7) == 3 ? 4 : 8);
    }
    return letter == 'R' && take(&common, 1) == (FROM_HERE | FOUR_SIGNED_BYTES) &&
           entry->return_register < LP_DWARF_REGISTERS;
}

static bool find_entry(const struct lp_elf *elf, uint64_t address, struct unwind_entry *entry) {
    uint64_t next, place = search_table(elf, address, &next);
    if (!place) return false;
    struct table_cursor own = record_at(elf, place);
    uint64_t common = own.address;
    common -= take(&own, 4);
    if (!read_common(record_at(elf, common), entry)) return false;
    entry->start = take_relative(&own, own.address);
    entry->size = take(&own, 4);
    skip(&own, take_leb(&own, false));
    entry->own = own;
    return address - entry->start < entry->size;
}

struct lp_code lp_elf_function_at(const struct lp_elf *elf, uint64_t address) {
    struct unwind_entry entry;
    if (!find_entry(elf, address, &entry)) return (struct lp_code){NULL, 0, 0};
    struct lp_code code = lp_elf_bytes(elf, entry.start - elf->bias, PF_R | PF_X);
    if (code.size > entry.size) code.size = entry.size;
    return code;
}

uint64_t lp_elf_function_after(const struct lp_elf *elf, uint64_t address) {
    uint64_t next = 0;
    search_table(elf, address, &next);
    return next;
}

/* Follows instructions until they have passed `offset` in the function. */
static bool follow(const struct unwind_entry *entry, struct table_cursor code, uint64_t offset,
                   struct lp_unwind_rules *rules) {
    struct lp_unwind_rules remembered[MOST_REMEMBERED];
    unsigned depth = 0;
    for (uint64_t at = 0; code.at < code.end && at <= offset;) {
        unsigned op = (unsigned)take(&code, 1), operand = op & 0x3f;
        if (op >= CFA_SAVED && operand >= LP_DWARF_REGISTERS) return false;
        switch (op >= CFA_ADVANCE ? op & 0xc0 : op) {
        case CFA_NOP:
        case CFA_SIGN_RETURN: break;
        case CFA_ADVANCE: at += operand * entry->code_unit; break;
        case CFA_ADVANCE_1: at += take(&code, 1) * entry->code_unit; break;
        case CFA_ADVANCE_2: at += take(&code, 2) * entry->code_unit; break;
        case CFA_ADVANCE_4: at += take(&code, 4) * entry->code_unit; break;
        case CFA_SAVED:
            rules->saved_at[operand] =
                (int16_t)(take_leb(&code, false) * (uint64_t)entry->data_unit);
            break;
        case CFA_RESTORED: rules->saved_at[operand] = 0; break;
        case CFA_SAVED_ANY:
        case CFA_RESTORED_ANY: /* for registers of floating point, which we do not follow */
            if (take_leb(&code, false) < LP_DWARF_REGISTERS) return false;
            if (op == CFA_SAVED_ANY) take_leb(&code, false);
            break;
        case CFA_DEFINE:
            rules->cfa_register = (uint8_t)take_leb(&code, false);
            rules->cfa_offset = (uint32_t)take_leb(&code, false);
            break;
        case CFA_DEFINE_REGISTER: rules->cfa_register = (uint8_t)take_leb(&code, false); break;
        case CFA_DEFINE_OFFSET: rules->cfa_offset = (uint32_t)take_leb(&code, false); break;
        case CFA_ARGUMENTS_SIZE: take_leb(&code, false); break;
        case CFA_REMEMBER:
            if (depth == MOST_REMEMBERED) return false;
            remembered[depth++] = *rules;
            break;
        case CFA_RECALL:
            if (!depth) return false;
            *rules = remembered[--depth];
            break;
        default: return false;
        }
    }
    return true;
}

static bool read_rules(const struct lp_elf *elf, uint64_t call, struct lp_unwind_rules *rules) {
    struct unwind_entry entry;
    if (!lp_elf_bytes(elf, call - elf->bias, PF_X).size || !find_entry(elf, call, &entry))
        return false;
    *rules = (struct lp_unwind_rules){.return_register = (uint8_t)entry.return_register};
    return follow(&entry, entry.common, 0, rules) &&
           follow(&entry, entry.own, call - entry.start, rules) &&
           rules->cfa_register < LP_DWARF_REGISTERS && rules->saved_at[rules->return_register];
}

/* Gives known rules, or those that it has read into `room`; or NULL. */
static const struct lp_unwind_rules *rules_for(const struct lp_elf *elf,
                                               struct lp_known_calls *known, uint64_t address,
                                               struct lp_unwind_rules *room) {
    size_t at = (lp_mix(address, 0) >> 32) % LP_KNOWN_CALLS;
    uint64_t owner = 0;
    for (int tries = MOST_TRIES; tries-- && (owner = known->return_addresses[at]);) {
        if (owner == address && owner != BEING_WRITTEN) return &known->rules[at];
        at = (at + 1) % LP_KNOWN_CALLS;
    }
    if (!read_rules(elf, address - 1, room)) return NULL;
    if (!owner &&
        atomic_compare_exchange_strong(&known->return_addresses[at], &owner, BEING_WRITTEN)) {
        known->rules[at] = *room;
        known->return_addresses[at] = address;
    }
    return room;
}

bool lp_elf_unwind(const struct lp_elf *elf, struct lp_known_calls *known,
                   struct lp_machine_frame *frame) {
    struct lp_unwind_rules room;
    const struct lp_unwind_rules *rules = rules_for(elf, known, frame->return_address, &room);
    if (!rules) return false;
    uint64_t bottom = frame->registers[LP_SP];
    uint64_t cfa = frame->registers[rules->cfa_register] + rules->cfa_offset;
    if (cfa - bottom - 8 > LARGEST_FRAME) return false;
    for (unsigned i = 0; i < LP_DWARF_REGISTERS; i++) {
        if (!rules->saved_at[i]) continue;
        uint64_t slot = cfa + (uint64_t)(int64_t)rules->saved_at[i];
        if (slot - bottom > cfa - bottom - 8) return false;
        memcpy(&frame->registers[i], (const void *)slot, 8);
    }
    frame->registers[LP_SP] = cfa;
    frame->return_address = lp_unsigned_address(frame->registers[rules->return_register]);
    return true;
}
