/* aarch64_entries.c: patches functions that start in every way that matters, on a page where the
 * processor checks landing pads. Each must give what it gave before, through the hook. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "src/arch/code.h"

#define AREA 65536
#define SLOT 64 /* bytes for each function */
#define TAG 0x100
#define ENTRY(code) ".balign 64\n" code "\n"

typedef long function(long);

/* Functions with a pad come first, and those that must be declined last. */
enum { WITH_PAD = 9, MOVABLE = 10, ALL = 15 };
extern uint8_t entries[], trampolines[];
// clang-format off
__asm__(".text\n .arch armv8.5-a\n .globl entries, trampolines\n .balign 65536\n entries:\n"
        ENTRY("bti c\n add x0, x0, 7\n ret")
        ENTRY("paciasp\n stp x29, x30, [sp, -16]!\n ldp x29, x30, [sp], 16\n autiasp\n ret")
        ENTRY("bti c\n pacibsp\n add x0, x0, 1\n retab")
        ENTRY("bti c\n cbz x0, 1f\n mov x0, 5\n ret\n 1: mov x0, 9\n ret")
        ENTRY("bti jc\n tbnz x0, 0, 1f\n mov x0, 5\n ret\n 1: mov x0, 9\n ret")
        ENTRY("bti c\n adrp x1, far_page\n add x0, x0, x1\n ret")
        ENTRY("bti c\n adr x1, entries + 3\n add x0, x0, x1\n ret")
        ENTRY("bti c\n b 1f\n brk 0\n 1: neg x0, x0\n ret")
        ENTRY("bti c\n ldr x1, [sp]\n add x0, x0, 2\n ret")
        ENTRY("sub x0, x0, 3\n ret")
        ENTRY("bl entries\n ret")
        ENTRY("ldr x0, entries\n ret")
        ENTRY("1: subs x0, x0, 1\n b.gt 1b\n ret")
        ENTRY("bti c\n brk 0\n ret")
        ENTRY("ldxr x0, [x1]\n ret")
        ".balign 65536\n trampolines: .skip 65536\n far_page: .skip 4");
// clang-format on

static function *original;
static long seen;

static long hook(long tagged) {
    seen = tagged;
    return original(tagged & ~TAG);
}

static void protect(uint8_t *area, int more) {
    __builtin___clear_cache((char *)area, (char *)area + AREA);
    if (mprotect(area, AREA, PROT_READ | PROT_EXEC | more) != 0) abort();
}

static const char *patch(struct lp_code code, uint8_t *stub) {
    uint8_t *moved = stub + LP_CODE_MAX;
    struct lp_site site;
    protect(entries, PROT_WRITE);
    protect(trampolines, PROT_WRITE);
    const char *declined = lp_code_move_entry(code, (uint64_t)moved, moved, &site);
    lp_code_stub(TAG, (uint64_t)hook, stub);
    original = (function *)moved;
    if (!declined)
        lp_code_jump(code.address + site.offset, (uint64_t)stub,
                     (uint8_t *)code.bytes + site.offset);
    protect(trampolines, 0);
    return declined;
}

static bool is_right(size_t number) {
    uint8_t *start = entries + SLOT * number;
    function *call = (function *)start;
    long before[2];
    protect(entries, 0);
    for (long i = 0; number < MOVABLE && i < 2; i++) before[i] = call(i);
    if (patch((struct lp_code){start, SLOT, (uint64_t)start}, trampolines + 256 * number))
        return number >= MOVABLE;
    protect(entries, number < WITH_PAD ? lp_code_guard() : 0);
    return number < MOVABLE && call(0) == before[0] && call(1) == before[1] && seen == (TAG | 1);
}

static bool reaches(int64_t distance) {
    uint8_t jump[LP_CODE_MAX];
    return lp_code_jump(UINT64_C(1) << 40, (UINT64_C(1) << 40) + (uint64_t)distance, jump);
}

int main(void) {
    const int64_t range = 128 << 20;
    if (!lp_code_guard()) puts("landing pads are not checked");
    for (size_t number = 0; number < ALL; number++)
        if (!is_right(number)) printf("function %zu is wrong\n", number);
    if (!reaches(-range) || !reaches(range - 4) || reaches(range) || reaches(-range - 4))
        puts("a jump's range is wrong");
    return 0;
}
