/* x86_64.c: moves a function's first instructions, and writes jumps. */
#include "src/arch/code.h"

#include <stdbool.h>
#include <string.h>

#include "src/arch/x86_64_decode.h"

#define JUMP_SIZE 5
#define CALL_REACH 48 /* bytes, from setting a system call's number to making it */

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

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

static bool is_jump(struct lp_x86_instruction found) {
    return !found.map && (found.opcode == 0xe9 || found.opcode == 0xeb);
}

static bool is_conditional_jump(struct lp_x86_instruction found) {
    return found.is_branch && (found.opcode & 0xf0) == (found.map ? 0x80 : 0x70);
}

/* Pushes, pops, moves, integer arithmetic and padding. */
static bool is_plain(struct lp_x86_instruction found) {
    unsigned op = found.opcode, extension = found.modrm >> 3 & 7;
    if (op == 0x8d) return found.modrm < 0xc0;
    if (op == 0xc6 || op == 0xc7) return extension == 0;
    if (op == 0xfe || op == 0xff) return extension < 2 || (op == 0xff && extension == 6);
    return op < 0x60 || op == 0x63 || (op >= 0x68 && op <= 0x6b) || (op >= 0x80 && op <= 0x8b) ||
           (op >= 0x90 && op <= 0x99) || op == 0xa8 || op == 0xa9 || (op >= 0xb0 && op <= 0xc1) ||
           (op >= 0xd0 && op <= 0xd3) || op == 0xf6 || op == 0xf7;
}

/* Padding, conditional moves and sets, widening moves, and moving or clearing a vector. */
static bool is_plain_after_0f(struct lp_x86_instruction found) {
    unsigned op = found.opcode;
    return op == 0x1f || (op & 0xf0) == 0x40 || (op & 0xf0) == 0x90 || op == 0xaf ||
           (op & 0xf6) == 0xb6 || (op & 0xfe) == 0x10 || (op & 0xfe) == 0x28 || op == 0x57 ||
           (op & 0xee) == 0x6e || op == 0xef;
}

/* A call is never moved, since nothing could unwind through its new place. */
static bool is_movable(struct lp_x86_instruction found) {
    bool is_vector_move = found.map == 1 && ((found.opcode & 0xfe) == 0x10 || found.opcode == 0x6f);
    unsigned allowed = LP_X86_SEGMENT | (found.is_branch ? 0 : LP_X86_OPERAND_SIZE) |
                       (is_vector_move ? LP_X86_REPEAT : 0);
    if (!found.length || found.prefixes & ~allowed || found.map > 1) return false;
    if (found.is_branch) return is_jump(found) || is_conditional_jump(found);
    return found.map ? is_plain_after_0f(found) : is_plain(found);
}

size_t lp_code_movable(const uint8_t *bytes, size_t size) {
    struct lp_x86_instruction found = lp_x86_decode(bytes, size);
    return is_movable(found) ? found.length : 0;
}

static size_t entry_offset(struct lp_code function) {
    return function.size >= sizeof endbr64 && !memcmp(function.bytes, endbr64, sizeof endbr64)
               ? sizeof endbr64
               : 0;
}

/* From the first instruction that is not understood, any bytes that could be a branch count. */
static bool is_branch_target(struct lp_code function, struct lp_site site) {
    bool is_in_step = true;
    for (size_t at = site.offset; at < function.size;) {
        struct lp_x86_instruction found = lp_x86_decode(function.bytes + at, function.size - at);
        size_t target = at + found.length + (size_t)(int64_t)found.distance;
        if (found.is_branch && target > site.offset && target < site.offset + site.length)
            return true;
        is_in_step &= found.length > 0;
        at += is_in_step ? found.length : 1;
    }
    return false;
}

/* Returns the length written, or 0 if something is out of reach from `to`. */
static size_t move(const uint8_t *bytes, struct lp_x86_instruction moved, uint64_t from,
                   uint64_t to, uint8_t *out) {
    uint64_t end = from + moved.length, target = end + (uint64_t)(int64_t)moved.distance;
    if (is_jump(moved)) return lp_code_jump(to, target, out);
    if (moved.is_branch) {
        out[0] = 0x0f;
        out[1] = 0x80 | (moved.opcode & 15);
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
        struct lp_x86_instruction next = lp_x86_decode(function.bytes + at, function.size - at);
        if (!is_movable(next) || (is_jump(next) && at + next.length < site->offset + JUMP_SIZE))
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

void lp_code_context_stub(uint64_t context, uint64_t handler, uint8_t *out) {
    static const uint8_t stub[] = {
        0x49, 0xb9, 0, 0, 0, 0, 0, 0, 0, 0, /* movabs $context, %r9 */
        0xff, 0x25, 0, 0, 0, 0,             /* jmp *handler */
    };
    memcpy(out, stub, sizeof stub);
    memcpy(out + 2, &context, sizeof context);
    memcpy(out + sizeof stub, &handler, sizeof handler);
}

/* It follows the stub, and takes the place of the gate's own count. */
static void write_count_in_module(const struct lp_code_gate *gate, uint8_t *out) {
    // clang-format off
    static const uint8_t code[] = {
        0x64, 0x4c, 0x8b, 0x1c, 0x25, 8, 0, 0, 0, /* 24 mov %fs:8, %r11 */
        0x4d, 0x8b, 0x9b, 0, 0, 0, 0,             /* 33 mov 8 * module(%r11), %r11 */
        0x49, 0x29, 0x83, 0, 0, 0, 0,             /* 40 sub %rax, countdown(%r11) */
        0x77, 0x4f,                               /* 47 ja 128 */
        0x49, 0x01, 0x83, 0, 0, 0, 0,             /* 49 add %rax, countdown(%r11) */
        0xeb, 0xc6,                               /* 56 jmp stub */
    };
    // clang-format on
    memcpy(out, code, sizeof code);
    memcpy(out + 12, &(uint32_t){8 * gate->module}, sizeof(uint32_t));
    memcpy(out + 19, &gate->countdown, sizeof gate->countdown);
    memcpy(out + 28, &gate->countdown, sizeof gate->countdown);
}

/* A freeing, and a new block, each take one branch. The block is in rsi, its old size in rdx and
 * its new size in rcx. The comments give each instruction's offset. */
void lp_code_write_gate(const struct lp_code_gate *gate, uint8_t *out) {
    // clang-format off
    static const uint8_t code[] = {
        0x64, 0x48, 0x01, 0x04, 0x25, 0, 0, 0, 0, /* 53 undo:  add %rax, %fs:countdown */
        0xeb, 0xc0,                               /* 62        jmp stub */
        0x48, 0x89, 0xc8,                         /* 64 entry: mov %rcx, %rax */
        0x48, 0x85, 0xf6,                         /* 67        test %rsi, %rsi */
        0x74, 0x2d,                               /* 70        jz count */
        0x89, 0xf0,                               /* 72        mov %esi, %eax */
        0xc1, 0xe8, 0,                            /* 74        shr $shift, %eax */
        0x25, 0, 0, 0, 0,                         /* 77        and $mask, %eax */
        0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0,       /* 82        movabs $filter, %r11 */
        0x41, 0x80, 0x3c, 0x03, 0x00,             /* 92        cmpb $0, (%r11, %rax) */
        0x75, 0x9d,                               /* 97        jne stub */
        0x48, 0x89, 0xc8,                         /* 99        mov %rcx, %rax */
        0x48, 0x29, 0xd0,                         /* 102       sub %rdx, %rax */
        0x76, 0x15,                               /* 105       jbe 128 */
        0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0, /* 107    nop */
        0x64, 0x48, 0x29, 0x04, 0x25, 0, 0, 0, 0, /* 117 count: sub %rax, %fs:countdown */
        0x76, 0xb5,                               /* 126       jbe undo */
    };
    // clang-format on
    _Static_assert(53 + sizeof code == (size_t)2 * LP_CODE_MAX,
                   "it ends where the next part starts");
    memcpy(out + 53, code, sizeof code);
    memcpy(out + 58, &gate->countdown, sizeof gate->countdown);
    out[76] = gate->shift;
    memcpy(out + 78, &gate->mask, sizeof gate->mask);
    memcpy(out + 84, &gate->filter, sizeof gate->filter);
    memcpy(out + 122, &gate->countdown, sizeof gate->countdown);
    if (gate->module) write_count_in_module(gate, out + 24);
    if (gate->module || !gate->countdown) lp_code_jump(117, gate->module ? 24 : 0, out + 117);
}

bool lp_code_is_import_stub(struct lp_code function) {
    size_t at = entry_offset(function);
    struct lp_x86_instruction first = lp_x86_decode(function.bytes + at, function.size - at);
    return first.length && !first.map && first.opcode == 0xff && first.modrm == 0x25;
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

/* Whether whole instructions fill the bytes between the two. */
static bool leads_to(const uint8_t *at, const uint8_t *end) {
    for (size_t length = 1; at < end && length; at += length)
        length = lp_x86_decode(at, (size_t)(end - at)).length;
    return at == end;
}

/* Whether an instruction that ends in this number comes shortly before `call`. */
static bool is_loaded_before(struct lp_code code, const uint8_t *call, uint32_t number) {
    const uint8_t *at = call - code.bytes < CALL_REACH ? code.bytes : call - CALL_REACH;
    for (; (at = memmem(at, (size_t)(call - at), &number, sizeof number)); at++)
        if (leads_to(at + sizeof number, call)) return true;
    return false;
}

bool lp_code_may_make_call(struct lp_code code, uint32_t number) {
    const uint8_t *end = code.bytes + code.size;
    for (const uint8_t *at = code.bytes; (at = memmem(at, (size_t)(end - at), "\x0f\x05", 2)); at++)
        if (is_loaded_before(code, at, number)) return true;
    return false;
}

int lp_code_guard(void) {
    return 0;
}
