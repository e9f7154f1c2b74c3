#include "preload/loader/callers.h"

#include <sys/mman.h>

#define FIRST_BLOCK 512
#define MOST_BLOCKS 16
#define PAGE_SHIFT 12
#define LENGTH_BITS 28

/* Readers take no lock. They look only for code that is running, whose object cannot be unloaded,
 * so an entry whose `range` matches will not change under them. */
struct entry {
    _Atomic uint64_t range; /* its first page, above its length in pages; 0 if the entry is free */
    struct lp_dynamic object;
    const Elf64_Phdr *segments;
    uint16_t segment_count;
    bool is_permanent, is_listed;
};

/* Entries never move, so the table grows by blocks, each twice as large as the last. */
static struct entry first_block[FIRST_BLOCK];
static struct entry *blocks[MOST_BLOCKS] = {first_block};
static _Atomic size_t count;

static size_t block_of(size_t index) {
    return 63 - (size_t)__builtin_clzll(index / FIRST_BLOCK + 1);
}

static struct entry *entry_at(size_t index) {
    size_t block = block_of(index);
    return &blocks[block][index + FIRST_BLOCK - ((size_t)FIRST_BLOCK << block)];
}

static uint64_t range_of(const struct lp_elf *elf) {
    uint64_t first = UINT64_MAX, end = 0;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        uint64_t start = elf->bias + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        if (first == UINT64_MAX) first = start >> PAGE_SHIFT;
        end = ((start + segment->p_memsz - 1) >> PAGE_SHIFT) + 1;
    }
    return end ? first << LENGTH_BITS | (end - first) : 0;
}

/* The loader keeps its order, so the search starts where the last one ended. */
static struct entry *find(uint64_t range, size_t *cursor) {
    for (size_t left = count; left--; ++*cursor) {
        struct entry *entry = entry_at(*cursor %= count);
        if (LP_LOAD(entry->range) == range) return entry;
    }
    return NULL;
}

static struct entry *append(void) {
    size_t block = block_of(count);
    if (block == MOST_BLOCKS) return NULL;
    if (!blocks[block]) {
        void *memory = mmap(NULL, sizeof first_block << block, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return NULL;
        blocks[block] = memory;
    }
    return entry_at(count++);
}

static int note(struct dl_phdr_info *info, size_t size, void *cursor) {
    struct lp_elf elf = lp_loaded_elf(info);
    struct lp_dynamic object = lp_dynamic_of(&elf);
    uint64_t range = range_of(&elf);
    (void)size;
    if (!range) return 0;
    struct entry *entry = find(range, cursor);
    if (!entry) entry = find(0, cursor);
    if (!entry && !(entry = append())) return 0;
    if (entry->range != range || entry->object.entries != object.entries) {
        entry->object = object;
        entry->segments = elf.segments;
        entry->segment_count = (uint16_t)elf.segment_count;
        entry->is_permanent = lp_dynamic_is_permanent(object);
        LP_STORE(entry->range, range);
    }
    entry->is_listed = true;
    return 0;
}

void lp_callers_update(void) {
    size_t cursor = 0;
    dl_iterate_phdr(note, &cursor);
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = entry_at(i);
        if (!entry->is_listed) LP_STORE(entry->range, 0);
        entry->is_listed = false;
    }
}

static const struct entry *entry_with(uint64_t address) {
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = entry_at(i);
        uint64_t range = LP_LOAD(entry->range);
        if ((address >> PAGE_SHIFT) - (range >> LENGTH_BITS) < range % (1u << LENGTH_BITS))
            return entry;
    }
    return NULL;
}

struct lp_dynamic lp_caller_at(uint64_t address) {
    const struct entry *entry = entry_with(address);
    return entry ? entry->object : (struct lp_dynamic){0};
}

struct lp_elf lp_elf_with_code(uint64_t address, bool must_be_permanent) {
    const struct entry *entry = entry_with(address);
    if (!entry || (must_be_permanent && !entry->is_permanent)) return (struct lp_elf){0};
    return (struct lp_elf){entry->segments, entry->segment_count, .bias = entry->object.bias};
}

struct lp_dynamic lp_permanent_caller_at(uint64_t address) {
    const struct entry *entry = entry_with(address);
    return entry && entry->is_permanent ? entry->object : (struct lp_dynamic){0};
}
