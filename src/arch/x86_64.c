/* x86_64.c: just enough of the instruction set to move a function's first instructions. */
#include "src/arch/code.h"

#include <stdbool.h>
#include <string.h>

#define JUMP_SIZE 5

const char *const lp_code_unsupported = NULL;

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

enum flow { STRAIGHT, ALWAYS, SOMETIMES };

struct instruction {
    size_t length;      /* 0 if it may not be moved */
    size_t relative_at; /* the offset of a 32-bit displacement from rip, or 0 */
    enum flow flow;
    uint8_t condition;
    int32_t distance; /* of a branch, from the instruction's end */
};

static int32_t load32(const uint8_t *bytes) {
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static bool store_distance(uint8_t *out, uint64_t from, uint64_t to) {
    int64_t distance = (int64_t)(to - from);
    int32_t narrow = (int32_t)distance;
    memcpy(out, &narrow, sizeof narrow);
    return narrow == distance;
}

static struct instruction decode_branch(const uint8_t *code) {
    if (code[0] == 0xe9) return (struct instruction){5, 0, ALWAYS, 0, load32(code + 1)};
    if (code[0] == 0xeb) return (struct instruction){2, 0, ALWAYS, 0, (int8_t)code[1]};
    if ((code[0] & 0xf0) == 0x70)
        return (struct instruction){2, 0, SOMETIMES, code[0] & 15, (int8_t)code[1]};
    if (code[0] == 0x0f && (code[1] & 0xf0) == 0x80)
        return (struct instruction){6, 0, SOMETIMES, code[1] & 15, load32(code + 2)};
    return (struct instruction){0};
}

/* An instruction whose ModRM byte is at `at`. */
static struct instruction with_operand(const uint8_t *code, size_t at, size_t immediate) {
    unsigned mode = code[at] >> 6, base = code[at] & 7;
    struct instruction result = {.length = at + 1 + immediate};
    if (mode == 3) return result;
    if (mode == 0 && base == 5) result.relative_at = at + 1;
    if (base == 4) {
        result.length++;
        base = code[at + 1] & 7;
    }
    result.length += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
    return result;
}

/* Pushes, moves and integer arithmetic, with at most an fs and a REX prefix. */
static struct instruction decode_plain(const uint8_t *code) {
    size_t at = code[0] == 0x64;
    bool wide = (code[at] & 0xf8) == 0x48;
    if ((code[at] & 0xf0) == 0x40) at++;
    uint8_t op = code[at++];
    unsigned extension = code[at] >> 3 & 7;
    if ((op & 0xf8) == 0x50) return (struct instruction){.length = at};
    if ((op & 0xf8) == 0xb8) return (struct instruction){.length = at + (wide ? 8 : 4)};
    if ((op < 0x40 && (op & 7) < 4) || op == 0x63 || op == 0x84 || op == 0x85 ||
        (op >= 0x88 && op <= 0x8b) || (op == 0x8d && code[at] < 0xc0))
        return with_operand(code, at, 0);
    if (op == 0x80 || op == 0x83 || (op == 0xc1 && extension != 6) ||
        ((op == 0xf6 || op == 0xc6) && extension == 0))
        return with_operand(code, at, 1);
    if (op == 0x81 || (op == 0xc7 && extension == 0)) return with_operand(code, at, 4);
    if (op == 0x0f && (code[at] & 0xf6) == 0xb6) return with_operand(code, at + 1, 0);
    return (struct instruction){0};
}

static struct instruction decode(const uint8_t *bytes, size_t size) {
    uint8_t code[16] = {0};
    memcpy(code, bytes, size < sizeof code ? size : sizeof code);
    struct instruction result = decode_branch(code);
    if (!result.length) result = decode_plain(code);
    return result.length <= size ? result : (struct instruction){0};
}

size_t lp_code_movable(const uint8_t *bytes, size_t size) {
    return decode(bytes, size).length;
}

static size_t entry_offset(struct lp_code function) {
    return function.size >= sizeof endbr64 && !memcmp(function.bytes, endbr64, sizeof endbr64)
               ? sizeof endbr64
               : 0;
}

/* The length of a common instruction that is never moved, or 0: calls, returns, pops, padding,
 * conditional moves and sets, and moves of vectors. */
static size_t other_length(const uint8_t *bytes, size_t size) {
    uint8_t code[16] = {0};
    memcpy(code, bytes, size < sizeof code ? size : sizeof code);
    size_t at = (code[0] & 0xf0) == 0x40;
    uint8_t op = code[at++], second = code[at];
    if (op == 0xe8) return at + 4;
    if (op == 0xc3 || op == 0xc9 || op == 0x90 || op == 0x98 || (op & 0xf8) == 0x58) return at;
    if (op == 0xff) return with_operand(code, at, 0).length;
    bool has_operand = second == 0x1f || (second & 0xf0) == 0x40 || (second & 0xf0) == 0x90 ||
                       (second & 0xfe) == 0x10 || (second & 0xfe) == 0x28;
    return op == 0x0f && has_operand ? with_operand(code, at + 1, 0).length : 0;
}

/* From the first instruction that is not understood, any bytes that could be a branch count. */
static bool is_branch_target(struct lp_code function, struct lp_site site) {
    size_t step = 1;
    for (size_t at = site.offset; at < function.size; at += step ? step : 1) {
        struct instruction found = decode(function.bytes + at, function.size - at);
        size_t target = at + found.length + (size_t)(int64_t)found.distance;
        if (found.flow != STRAIGHT && target > site.offset && target < site.offset + site.length)
            return true;
        if (step)
            step =
                found.length ? found.length : other_length(function.bytes + at, function.size - at);
    }
    return false;
}

/* Returns the length written, or 0 if something is out of reach from `to`. */
static size_t move(const uint8_t *bytes, struct instruction moved, uint64_t from, uint64_t to,
                   uint8_t *out) {
    uint64_t end = from + moved.length, target = end + (uint64_t)(int64_t)moved.distance;
    if (moved.flow == ALWAYS) return lp_code_jump(to, target, out);
    if (moved.flow == SOMETIMES) {
        out[0] = 0x0f;
        out[1] = 0x80 | moved.condition;
        return store_distance(out + 2, to + 6, target) ? 6 : 0;
    }
    memcpy(out, bytes, moved.length);
    if (!moved.relative_at) return moved.length;
    target = end + (uint64_t)(int64_t)load32(bytes + moved.relative_at);
    return store_distance(out + moved.relative_at, to + moved.length, target) ? moved.length : 0;
}

const char *lp_code_move_entry(struct lp_code function, uint64_t to, uint8_t *out,
                               struct lp_site *site) {
    static const char too_far[] = "there is no free memory near its code";
    size_t at = site->offset = entry_offset(function), written = 0;
    while (at < site->offset + JUMP_SIZE) {
        struct instruction next = decode(function.bytes + at, function.size - at);
        if (!next.length || (next.flow == ALWAYS && at + next.length < site->offset + JUMP_SIZE))
            return at < function.size && function.bytes[at] == 0xcc
                       ? "a debugger has a breakpoint on it"
                       : "it starts with instructions that cannot be moved safely";
        size_t size =
            move(function.bytes + at, next, function.address + at, to + written, out + written);
        if (!size) return too_far;
        written += size;
        at += next.length;
    }
    site->length = at - site->offset;
    if (is_branch_target(function, *site)) return "it may jump into its own first instructions";
    return lp_code_jump(to + written, function.address + at, out + written) ? NULL : too_far;
}

const char *lp_code_empty_site(struct lp_code function, struct lp_site *site) {
    *site = (struct lp_site){entry_offset(function), JUMP_SIZE};
    if (function.size < site->offset + 16 || function.address % 16) return "it is not aligned";
    const uint8_t *code = function.bytes + site->offset;
    if (code[0] == 0xcc) return "a debugger has a breakpoint on it";
    if (code[0] == 0xf3) code++; /* rep ret */
    const uint8_t *padding = code + 1;
    while (padding < code + 8 && (*padding == 0x66 || *padding == 0x2e)) padding++;
    bool padded =
        *padding == 0x90 || *padding == 0xcc || (padding[0] == 0x0f && padding[1] == 0x1f);
    return code[0] == 0xc3 && padded ? NULL : "it is not empty";
}

void lp_code_stub(uint64_t tag, uint64_t handler, uint8_t *out) {
    static const uint8_t stub[] = {
        0x49, 0xbb, 0,    0, 0, 0, 0, 0, 0, 0, /* movabs $tag, %r11 */
        0x4c, 0x09, 0xdf,                      /* or %r11, %rdi */
        0xff, 0x25, 0,    0, 0, 0,             /* jmp *handler */
    };
    memcpy(out, stub, sizeof stub);
    memcpy(out + 2, &tag, sizeof tag);
    memcpy(out + sizeof stub, &handler, sizeof handler);
}

size_t lp_code_jump(uint64_t from, uint64_t to, uint8_t *out) {
    out[0] = 0xe9;
    return store_distance(out + 1, from + JUMP_SIZE, to) ? JUMP_SIZE : 0;
}

uint64_t lp_code_next_branch(struct lp_code function, size_t *offset) {
    while (*offset + JUMP_SIZE <= function.size) {
        size_t at = (*offset)++;
        if ((function.bytes[at] & 0xfe) == 0xe8)
            return function.address + at + JUMP_SIZE +
                   (uint64_t)(int64_t)load32(function.bytes + at + 1);
    }
    return 0;
}

bool lp_code_is_vm_entry(struct lp_code function, enum lp_vm_entry entry) {
    static const uint8_t saves[] = {0x55, 0x53, 0x41, 0x57, 0x41, 0x56}; /* rbp rbx r15 r14 */
    const uint8_t frame_type[] = {0xbb, entry, 0, 0, 0};                 /* mov $entry, %ebx */
    size_t at = entry_offset(function);
    return function.size >= at + 64 && !memcmp(function.bytes + at, saves, sizeof saves) &&
           memmem(function.bytes + at, 64, frame_type, sizeof frame_type);
}
