#include "src/search/atlas.h"

#include <string.h>

#include "src/base/map.h"
#include "src/elf/unwind.h"

#define REACH (UINT64_C(1) << 20) /* a Lua's functions lie this close to one that has an anchor */
#define MOST_CODE (8 * REACH)     /* that is read */
#define LARGEST_FUNCTION (128 << 10)
#define MOST_ANCHORS 16
#define LONGEST_TEXT 256
#define ROW_SIZE 16 /* of a luaL_Reg */

/* Texts that Lua's core, its auxiliary library and its basic library refer to. */
static const char *const anchor_texts[] = {"cannot resume non-suspended coroutine",
                                           "PANIC: unprotected error in call to Lua API",
                                           "=(load)"};

struct anchors {
    uint64_t addresses[MOST_ANCHORS];
    size_t count;
};

static int by_number(const void *left, const void *right) {
    return LP_DESCENDING(*(const uint64_t *)right, *(const uint64_t *)left);
}

static struct lp_code from(struct lp_code code, size_t offset) {
    offset = LP_MIN(offset, code.size);
    return (struct lp_code){code.bytes + offset, code.size - offset, code.address + offset};
}

static void find_anchors_in(struct lp_code part, struct anchors *anchors) {
    for (size_t i = 0; i < LP_COUNT(anchor_texts); i++) {
        const uint8_t *found;
        for (struct lp_code rest = part;
             rest.size && anchors->count < MOST_ANCHORS &&
             (found = memmem(rest.bytes, rest.size, anchor_texts[i], strlen(anchor_texts[i])));) {
            rest = from(rest, (size_t)(found - rest.bytes) + 1);
            anchors->addresses[anchors->count++] = rest.address - 1;
        }
    }
}

static void find_anchors(const struct lp_elf *elf, struct anchors *anchors) {
    struct lp_code part;
    for (size_t at = 0; (part = lp_elf_next_constants(elf, &at)).size;)
        find_anchors_in(part, anchors);
    qsort(anchors->addresses, anchors->count, sizeof *anchors->addresses, by_number);
}

static bool has_anchor(struct lp_code code, const struct anchors *anchors) {
    struct lp_facts facts = {code};
    bool found = false;
    if (code.size <= LARGEST_FUNCTION) lp_facts_read(&facts);
    LP_EACH (number, facts.numbers)
        found |=
            bsearch(number, anchors->addresses, anchors->count, sizeof *number, by_number) != NULL;
    lp_facts_free(&facts);
    return found;
}

/* A protected stack makes even the smallest function end in a call of libc. */
static void drop_stack_check(const struct lp_atlas *atlas, struct lp_facts *facts) {
    if (!facts->calls.count) return;
    struct lp_term target = facts->calls.items[facts->calls.count - 1].target;
    struct lp_code callee = lp_elf_bytes(atlas->elf, (uint64_t)target.number, PF_R | PF_X);
    if (target.kind == LP_TERM_NUMBER && callee.size && lp_code_is_import_stub(callee))
        facts->calls.count--;
}

/* Places come in rising order. */
static void add_functions_near(struct lp_atlas *atlas, uint64_t place, size_t *budget) {
    uint64_t at = place > REACH ? place - REACH : 0;
    if (atlas->functions.count)
        at = LP_MAX(at, atlas->functions.items[atlas->functions.count - 1].code.address);
    for (uint64_t next; (next = lp_elf_function_after(atlas->elf, at)) > at && next < place + REACH;
         at = next) {
        struct lp_code code = lp_elf_function_at(atlas->elf, next);
        if (code.address != next || code.size > LARGEST_FUNCTION || code.size > *budget) continue;
        struct lp_facts *facts = LP_APPEND(atlas->functions);
        facts->code = code;
        lp_facts_read(facts);
        drop_stack_check(atlas, facts);
        *budget -= code.size;
    }
}

static void add_functions(struct lp_atlas *atlas, struct lp_code rest,
                          const struct anchors *anchors, size_t *budget) {
    while (rest.size) {
        rest = from(rest, lp_translator.find_reference(rest, anchors->addresses, anchors->count));
        struct lp_code code = lp_elf_function_at(atlas->elf, rest.address);
        if (rest.size && code.size && has_anchor(code, anchors))
            add_functions_near(atlas, code.address, budget);
        rest = from(rest, code.address + code.size > rest.address
                              ? code.address + code.size - rest.address
                              : 4);
    }
}

static uint64_t dynamic_value(const struct lp_elf *elf, int64_t tag) {
    const Elf64_Phdr *segment = lp_elf_segment(elf, PT_DYNAMIC);
    Elf64_Dyn entry = {0};
    for (struct lp_code rest = lp_elf_bytes(elf, segment ? segment->p_vaddr : 0, PF_R);
         segment && rest.size >= sizeof entry; rest = from(rest, sizeof entry)) {
        memcpy(&entry, rest.bytes, sizeof entry);
        if (entry.d_tag == tag || entry.d_tag == DT_NULL) break;
    }
    return entry.d_tag == tag ? entry.d_un.d_val : 0;
}

/* Linkers put these first, in order. */
static struct lp_relocations relative_relocations(const struct lp_elf *elf) {
    struct lp_code table = lp_elf_bytes(elf, dynamic_value(elf, DT_RELA), PF_R);
    uint64_t count = dynamic_value(elf, DT_RELACOUNT);
    if ((uintptr_t)table.bytes % 8) count = 0;
    return (struct lp_relocations){(const Elf64_Rela *)table.bytes,
                                   LP_MIN(count, table.size / sizeof(Elf64_Rela))};
}

/* Some linkers leave a pointer 0 in the file, and state it only in its relocation. */
static uint64_t pointer_at(const struct lp_atlas *atlas, uint64_t address) {
    struct lp_code place = lp_elf_bytes(atlas->elf, address, PF_R);
    uint64_t pointer = 0;
    if (place.size < sizeof pointer) return 0;
    memcpy(&pointer, place.bytes, sizeof pointer);
    if (pointer || !atlas->relative.count) return pointer;
    const Elf64_Rela *found =
        bsearch(&address, atlas->relative.table, atlas->relative.count, sizeof *found, by_number);
    return found ? (uint64_t)found->r_addend : 0;
}

static bool add_row(struct lp_atlas *atlas, uint64_t row, const struct lp_facts *opener,
                    struct lp_map *seen) {
    if (lp_map_get(seen, row)) return false;
    const char *name = lp_atlas_text(atlas, pointer_at(atlas, row));
    if (!name[0]) return false;
    uint64_t start = pointer_at(atlas, row + 8);
    const struct lp_facts *function =
        lp_atlas_function(atlas, (struct lp_term){(int64_t)start, .kind = LP_TERM_NUMBER});
    if (function)
        *LP_APPEND(atlas->registrations) = (struct lp_registration){name, function, opener};
    if (function) lp_map_put(seen, row, 1);
    return function;
}

/* A loop that was inlined may start within the table's first rows. */
static void add_registrations(struct lp_atlas *atlas) {
    struct lp_map seen = {0};
    LP_EACH (function, atlas->functions)
        LP_EACH (number, function->numbers)
            for (uint64_t start = *number; start % 8 == 0 && *number - start < ROW_SIZE;
                 start -= 8) {
                uint64_t row = start;
                while (add_row(atlas, row, function, &seen)) row += ROW_SIZE;
            }
    lp_map_free(&seen);
}

void lp_atlas_read(struct lp_atlas *atlas, const struct lp_elf *elf) {
    struct anchors anchors = {{0}};
    size_t budget = MOST_CODE;
    *atlas = (struct lp_atlas){elf, relative_relocations(elf)};
    find_anchors(elf, &anchors);
    for (size_t i = 0; anchors.count && i < elf->segment_count; i++)
        if (elf->segments[i].p_type == PT_LOAD)
            add_functions(atlas, lp_elf_bytes(elf, elf->segments[i].p_vaddr, PF_R | PF_X), &anchors,
                          &budget);
    add_registrations(atlas);
}

void lp_atlas_free(struct lp_atlas *atlas) {
    LP_EACH (function, atlas->functions) lp_facts_free(function);
    free(atlas->functions.items);
    free(atlas->registrations.items);
}

static int compare_address(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    struct lp_code code = ((const struct lp_facts *)item)->code;
    return address < code.address ? -1 : address - code.address >= code.size;
}

const struct lp_facts *lp_atlas_around(const struct lp_atlas *atlas, uint64_t address) {
    if (!atlas->functions.count) return NULL;
    return bsearch(&address, atlas->functions.items, atlas->functions.count,
                   sizeof *atlas->functions.items, compare_address);
}

const struct lp_facts *lp_atlas_function(const struct lp_atlas *atlas, struct lp_term term) {
    const struct lp_facts *found =
        term.kind == LP_TERM_NUMBER ? lp_atlas_around(atlas, (uint64_t)term.number) : NULL;
    return found && found->code.address == (uint64_t)term.number ? found : NULL;
}

const char *lp_atlas_text(const struct lp_atlas *atlas, uint64_t address) {
    struct lp_code place = lp_elf_bytes(atlas->elf, address, PF_R);
    bool ends =
        address && place.size && memchr(place.bytes, '\0', LP_MIN(place.size, LONGEST_TEXT));
    return ends ? (const char *)place.bytes : "";
}
