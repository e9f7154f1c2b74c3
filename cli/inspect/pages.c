#include "cli/inspect/pages.h"
#include "cli/io/progress.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCK_PAGES 4
#define BLOCK (BLOCK_PAGES * LP_PAGE)
#define MAX_BYTES (UINT64_C(1) << 30)
#define SHARE_OF_MACHINE 16

size_t lp_copy_from(pid_t pid, uint64_t address, void *out, size_t size) {
    struct iovec here = {out, size}, there = {(void *)address, size};
    ssize_t done = process_vm_readv(pid, &here, 1, &there, 1, 0);
    return done > 0 ? (size_t)done : 0;
}

/* Only what is filled takes memory. Under a limit on address space, less has to do. */
static void reserve(struct lp_pages *pages) {
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    void *data = MAP_FAILED;
    uint64_t room = pages->is_roomy ? machine / 4 : LP_MIN(MAX_BYTES, machine / SHARE_OF_MACHINE);
    for (size_t most = room / BLOCK; most && data == MAP_FAILED; most /= 4) {
        pages->most = most;
        data = mmap(NULL, most * BLOCK, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    pages->data = lp_must(data == MAP_FAILED ? NULL : data);
    madvise(data, pages->most * BLOCK, MADV_HUGEPAGE);
}

static uint32_t fetch(struct lp_pages *pages, uint64_t block) {
    lp_progress("reading its objects", -1);
    if (!pages->data) reserve(pages);
    if (pages->readable.count == pages->most) lp_pages_forget(pages);
    uint8_t *data = pages->data + pages->readable.count * BLOCK;
    unsigned readable = 0;
    for (uint64_t at = 0; at < BLOCK; at += LP_PAGE) {
        uint64_t end = at + lp_copy_from(pages->pid, block * BLOCK + at, data + at, BLOCK - at);
        for (; at < end; at += LP_PAGE) readable |= 1u << at / LP_PAGE;
    }
    *LP_APPEND(pages->readable) = (uint8_t)readable;
    lp_map_put(&pages->places, block, (uint32_t)pages->readable.count);
    return (uint32_t)pages->readable.count;
}

static const uint8_t *bytes_at(struct lp_pages *pages, uint64_t address) {
    uint64_t block = address / BLOCK;
    if (block != pages->last_block || !pages->last_place) {
        uint32_t place = lp_map_get(&pages->places, block);
        pages->last_place = place ? place : fetch(pages, block);
        pages->last_block = block;
    }
    size_t place = pages->last_place - 1;
    bool readable = pages->readable.items[place] >> address % BLOCK / LP_PAGE & 1;
    return readable ? pages->data + place * BLOCK + address % BLOCK : NULL;
}

static bool pages_read(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    bool is_word = (size == 8 && address % 8 == 0) || size == 1;
    const uint8_t *word = is_word ? bytes_at((struct lp_pages *)memory, address) : NULL;
    if (word) { /* the usual cases, without a call */
        if (size == 8)
            memcpy(out, word, 8);
        else
            memcpy(out, word, 1);
        return true;
    }
    while (size) {
        size_t part = LP_MIN(size, LP_PAGE - address % LP_PAGE);
        const uint8_t *bytes = bytes_at((struct lp_pages *)memory, address);
        if (!bytes) return false;
        out = mempcpy(out, bytes, part);
        address += part;
        size -= part;
    }
    return true;
}

void lp_pages_init(struct lp_pages *pages, pid_t pid) {
    *pages = (struct lp_pages){.memory = {pages_read}, .pid = pid};
}

void lp_pages_forget(struct lp_pages *pages) {
    lp_map_free(&pages->places);
    pages->readable.count = pages->last_place = 0;
}

void lp_pages_release(struct lp_pages *pages) {
    lp_map_free(&pages->places);
    free(pages->readable.items);
    if (pages->data) munmap(pages->data, pages->most * BLOCK);
    lp_pages_init(pages, pages->pid);
}
