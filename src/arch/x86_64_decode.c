#include "src/arch/x86_64_decode.h"

#include <string.h>

#define LONGEST 15

/* What follows each opcode, 16 to a row:
 *   .  nothing               m  ModRM            r  ModRM that names only registers
 *   b  a byte                B  ModRM, a byte    t  ModRM, and for `test` a byte
 *   z  2 or 4 bytes          Z  ModRM, 2 or 4    T  ModRM, and for `test` 2 or 4
 *   w  2 bytes               e  3 bytes          v  2, 4 or 8 bytes
 *   a  an address            j  a short branch   J  a near branch
 *   q  ModRM, and behind 66 or f2 two bytes      D  ModRM, 4 bytes
 *   -  it is no opcode */
static const char one_byte_forms[] = "mmmmbz--mmmmbz--"
                                     "mmmmbz--mmmmbz--"
                                     "mmmmbz--mmmmbz--"
                                     "mmmmbz--mmmmbz--"
                                     "----------------"
                                     "................"
                                     "---m----zZbB...."
                                     "jjjjjjjjjjjjjjjj"
                                     "BZ-Bmmmmmmmmmmmm"
                                     "..........-....."
                                     "aaaa....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.--BZe.w..b-."
                                     "mmmm---.mmmmmmmm"
                                     "jjjjbbbbJJ-j...."
                                     "-.--..tT......mm";

static const char two_byte_forms[] = "mmmm-.....-.-m.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "rrrr----mmmmmmmm"
                                     "......-.--------"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.qmmmmmmm"
                                     "JJJJJJJJJJJJJJJJ"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmmm...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

struct decoder {
    uint8_t code[2 * LONGEST + 2]; /* zeros follow the bytes */
    size_t at;
    bool is_wide;
    struct lp_x86_instruction found;
};

static unsigned prefix_of(uint8_t byte) {
    switch (byte) {
    case 0x66: return LP_X86_OPERAND_SIZE;
    case 0x67: return LP_X86_ADDRESS_SIZE;
    case 0xf3: return LP_X86_REPEAT;
    case 0xf2: return LP_X86_REPEAT_UNEQUAL;
    case 0xf0: return LP_X86_LOCK;
    default: return (byte & 0xe7) == 0x26 || (byte & 0xfe) == 0x64 ? LP_X86_SEGMENT : 0;
    }
}

/* REX counts only if it comes last. */
static void read_prefixes(struct decoder *reader) {
    for (uint8_t byte; prefix_of(byte = reader->code[reader->at]) || (byte & 0xf0) == 0x40;) {
        reader->found.prefixes |= prefix_of(byte);
        reader->is_wide = (byte & 0xf8) == 0x48;
        reader->at++;
    }
}

static void read_opcode(struct decoder *reader) {
    const uint8_t *code = reader->code + reader->at;
    size_t escape = 0;
    if (code[0] == 0x0f) {
        reader->found.map = code[1] == 0x38 ? 2 : code[1] == 0x3a ? 3 : 1;
        escape = reader->found.map == 1 ? 1 : 2;
    } else if (code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x62 ||
               (code[0] == 0x8f && (code[1] & 31) >= 8)) {
        reader->found.prefixes |= LP_X86_VECTOR;
        reader->found.map = code[0] == 0xc5 ? 1 : code[1] & (code[0] == 0x62 ? 7 : 31);
        escape = code[0] == 0xc5 ? 2 : code[0] == 0x62 ? 4 : 3;
    }
    reader->found.opcode = code[escape];
    reader->at += escape + 1;
}

static char form_of(const struct lp_x86_instruction *found) {
    static const char later_maps[] = "--mB-mm-BmD";
    if (found->map == 1) return two_byte_forms[found->opcode];
    if (found->map || found->prefixes & LP_X86_VECTOR)
        return later_maps[found->map < sizeof later_maps - 1 ? found->map : 0];
    return one_byte_forms[found->opcode];
}

static void read_operand(struct decoder *reader, bool is_register) {
    uint8_t modrm = reader->found.modrm = reader->code[reader->at++];
    unsigned mode = modrm >> 6, base = modrm & 7;
    if (mode == 3 || is_register) return;
    if (mode == 0 && base == 5) reader->found.relative_at = reader->at;
    if (base == 4) base = reader->code[reader->at++] & 7;
    reader->at += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
}

static size_t immediate_size(const struct decoder *reader, char form) {
    unsigned prefixes = reader->found.prefixes;
    size_t word = prefixes & LP_X86_OPERAND_SIZE && !reader->is_wide ? 2 : 4;
    bool is_test = (reader->found.modrm >> 3 & 7) < 2;
    switch (form) {
    case 'b':
    case 'B':
    case 'j': return 1;
    case 'w': return 2;
    case 'e': return 3;
    case 'D':
    case 'J': return 4;
    case 'z':
    case 'Z': return word;
    case 'v': return reader->is_wide ? 8 : word;
    case 'a': return prefixes & LP_X86_ADDRESS_SIZE ? 4 : 8;
    case 't': return is_test;
    case 'T': return is_test ? word : 0;
    case 'q': return prefixes & (LP_X86_OPERAND_SIZE | LP_X86_REPEAT_UNEQUAL) ? 2 : 0;
    default: return 0;
    }
}

struct lp_x86_instruction lp_x86_decode(const uint8_t *bytes, size_t size) {
    struct decoder reader = {{0}};
    struct lp_x86_instruction *found = &reader.found;
    if (size > LONGEST) size = LONGEST;
    memcpy(reader.code, bytes, size);
    read_prefixes(&reader);
    read_opcode(&reader);
    char form = form_of(found);
    if (strchr("mrBZtTqD", form)) read_operand(&reader, form == 'r');
    found->is_branch = form == 'j' || form == 'J';
    if (form == 'j') found->distance = (reader.code[reader.at] ^ 0x80) - 0x80;
    if (form == 'J') memcpy(&found->distance, reader.code + reader.at, sizeof found->distance);
    found->length = reader.at + immediate_size(&reader, form);
    return form == '-' || found->length > size ? (struct lp_x86_instruction){0} : *found;
}
