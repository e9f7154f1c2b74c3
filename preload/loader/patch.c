#include "preload/loader/patch.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/core/sandbox.h"
#include "preload/loader/callers.h"
#include "src/lua/memory.h"

#define AREA_SIZE 4096
#define CELL_SIZE ((size_t)3 * LP_CODE_MAX) /* a stub, perhaps a gate, then a trampoline */
#define LONGEST_STEP (LP_JUMP_REACH / 64)   /* of the search for a free page */
#define HEAP_REACH (UINT64_C(1) << 36)

static const char forbidden[] = LP_CODE_FORBIDDEN;

static _Atomic bool is_forbidden, is_deferred;

void lp_patch_defer(bool deferred) {
    is_deferred = deferred;
}

bool lp_patch_is_deferred(void) {
    return is_deferred;
}

void lp_patch_forbid(void) {
    is_forbidden = true;
}

static bool may_call(void) {
    return !is_forbidden && !lp_sandbox_is_hushed();
}

static bool protect(uint64_t start, size_t size, int protection) {
    uint64_t page = start & ~((uint64_t)getpagesize() - 1);
    return may_call() && mprotect((void *)page, start + size - page, protection) == 0;
}

/* `direction` is 1 or -1. */
static uint8_t *map_beside(uint64_t code, int direction) {
    for (uint64_t away = 0; away < LP_JUMP_REACH && away < code;
         away += (away / 4 < LONGEST_STEP ? away / 4 : LONGEST_STEP) + (1 << 16)) {
        void *hint =
            away ? (void *)((code + (uint64_t)direction * away) & ~UINT64_C(0xffff)) : NULL;
        void *area =
            mmap(hint, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (area == MAP_FAILED) break;
        if ((uint64_t)area - code + LP_JUMP_REACH < 2 * LP_JUMP_REACH) return area;
        munmap(area, AREA_SIZE);
    }
    return NULL;
}

/* Maps a page within a jump's reach of `code`. Above the program, its heap must be free to grow.
 * Below a library, our own pool may fill all that is in reach. */
static uint8_t *map_near(uint64_t code) {
    if (!may_call()) return NULL;
    uint8_t *area = map_beside(code, -1);
    return area || code < getauxval(AT_PHDR) + HEAP_REACH ? area : map_beside(code, 1);
}

static bool seal(uint8_t *area) {
    __builtin___clear_cache((char *)area, (char *)area + AREA_SIZE);
    return protect((uint64_t)area, AREA_SIZE, PROT_READ | PROT_EXEC);
}

/* How the loader has mapped the code at an address. Without the guard, mprotect would end the
 * checking of landing pads on that page. */
static int protection_of(uint64_t code) {
    int guard = lp_code_guard();
    struct lp_elf elf = guard ? lp_elf_with_code(code, false) : (struct lp_elf){0};
    return PROT_READ | PROT_EXEC | (lp_elf_has_landing_pads(&elf) ? guard : 0);
}

/* The page stays executable throughout: other threads may be running on it, and some systems
 * never give the right back. */
static bool write_jump(uint64_t function, struct lp_site site, uint64_t to, struct lp_edit *edit) {
    uint8_t jump[LP_CODE_MAX];
    uint64_t from = function + site.offset;
    size_t size = lp_code_jump(from, to, jump);
    if (size && edit)
        *edit =
            (struct lp_edit){from, lp_peek(NULL, from, size), lp_peek(NULL, (uint64_t)jump, size),
                             (uint32_t)size, (uint32_t)site.length};
    if (size && edit && is_deferred) return true;
    int protection = protection_of(from);
    if (!size || !protect(from, size, protection | PROT_WRITE)) return false;
    uint64_t word_at = from & ~UINT64_C(7), word;
    if (from + size <= word_at + 8) {
        memcpy(&word, (const void *)word_at, 8);
        memcpy((char *)&word + (from - word_at), jump, size);
        atomic_store((_Atomic uint64_t *)word_at, word);
    } else {
        memcpy((void *)from, jump, size);
    }
    __builtin___clear_cache((char *)from, (char *)from + size);
    protect(from, size, protection);
    return true;
}

void *lp_patch_prepare(struct lp_patch *patches, size_t count, uint64_t tag) {
    uint8_t *area = NULL;
    for (size_t i = 0; i < count && (i + 1) * CELL_SIZE <= AREA_SIZE; i++) {
        struct lp_patch *patch = &patches[i];
        if (!patch->function.size) continue;
        if (!area) area = map_near(patch->function.address);
        patch->declined = may_call() ? "there is no free memory near its code" : forbidden;
        if (!area) continue;
        uint8_t *stub = area + i * CELL_SIZE, *trampoline = stub + CELL_SIZE - LP_CODE_MAX;
        if (patch->context)
            lp_code_context_stub((uint64_t)patch->context, patch->handler, stub);
        else
            lp_code_stub(tag, patch->handler, stub);
        if (patch->gate) lp_code_write_gate(patch->gate, stub);
        patch->declined =
            lp_code_move_entry(patch->function, (uint64_t)trampoline, trampoline, &patch->site);
        if (!patch->declined) patch->original = (uint64_t)trampoline;
    }
    if (!area || seal(area)) return area;
    for (size_t i = 0; i < count; i++)
        if (patches[i].original) patches[i] = (struct lp_patch){.declined = forbidden};
    lp_patch_free(area);
    return NULL;
}

static uint64_t entry_of(const struct lp_patch *patch, const void *page, size_t cell) {
    return (uint64_t)page + cell * CELL_SIZE + (patch->gate ? LP_CODE_MAX : 0);
}

bool lp_patch_stands(const struct lp_patch *patch, const void *page) {
    uint8_t jump[LP_CODE_MAX];
    uint64_t from = patch->function.address + patch->site.offset;
    size_t size = patch->original ? lp_code_jump(from, entry_of(patch, page, 0), jump) : 0;
    return size && memcmp((const void *)from, jump, size) == 0;
}

void lp_patch_apply(struct lp_patch *patches, size_t count, void *page) {
    for (size_t i = 0; i < count; i++)
        if (patches[i].original && !write_jump(patches[i].function.address, patches[i].site,
                                               entry_of(&patches[i], page, i), patches[i].edit))
            patches[i].declined = forbidden;
}

void lp_patch_free(void *page) {
    if (page && may_call()) munmap(page, AREA_SIZE);
}

/* A callback of dl_iterate_phdr, to hold its lock. */
static int list_objects(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    lp_callers_update();
    return 1;
}

bool lp_patch_empty(uint64_t address, lp_function *handler, struct lp_edit *edit) {
    struct lp_site site;
    if (!address ||
        lp_code_empty_site((struct lp_code){(const uint8_t *)address, 32, address}, &site))
        return false;
    uint8_t *area = map_near(address);
    if (!area) return false;
    if (lp_code_guard()) dl_iterate_phdr(list_objects, NULL); /* for protection_of */
    lp_code_stub(0, (uint64_t)handler, area);
    if (seal(area) && write_jump(address, site, (uint64_t)area, edit)) return true;
    lp_patch_free(area);
    return false;
}

bool lp_patch_unprotect(const void *start, size_t size, bool writable) {
    return protect((uint64_t)start, size, writable ? PROT_READ | PROT_WRITE : PROT_READ);
}
