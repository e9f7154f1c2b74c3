#include "cli/process/remote.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "src/base/alloc.h"

#define LINE 64
#define ALL_LINES 0xffu
_Static_assert(LP_REMOTE_BLOCK == 8 * LINE, "a byte has a bit for each line");

/* A block's place, or a free or forgotten one near it. When all are taken, the first gives way. */
static size_t place_of(const struct lp_remote *remote, uint64_t address) {
    size_t home = lp_mix(address, 0) >> 32;
    for (size_t step = 0; step < 8; step++) {
        const struct lp_remote_block *block = &remote->blocks[(home + step) % LP_REMOTE_BLOCKS];
        if (block->look != remote->look || block->address == address)
            return (home + step) % LP_REMOTE_BLOCKS;
    }
    return home % LP_REMOTE_BLOCKS;
}

static unsigned first_line(unsigned lines) {
    return (unsigned)__builtin_ctz(lines);
}

static unsigned end_line(unsigned lines) {
    return 32 - (unsigned)__builtin_clz(lines);
}

static unsigned lines_between(size_t first, size_t end) {
    return (1u << end) - (1u << first);
}

/* Each of `wanted` is as in a prefetch. The kernel stops at the first that it cannot read, and
 * those after it stay unknown. */
static void fetch(struct lp_remote *remote, const uint64_t *wanted, size_t count) {
    struct iovec here[LP_PREFETCH_BLOCKS], there[LP_PREFETCH_BLOCKS];
    struct lp_remote_block *blocks[LP_PREFETCH_BLOCKS];
    if (!count) return;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = wanted[i] & -(uint64_t)LP_REMOTE_BLOCK;
        size_t first = first_line(wanted[i] & ALL_LINES), end = end_line(wanted[i] & ALL_LINES);
        size_t place = place_of(remote, address);
        struct lp_remote_block *block = blocks[i] = &remote->blocks[place];
        if (block->look != remote->look || block->address != address)
            *block = (struct lp_remote_block){address, remote->look, true};
        block->fetched |= lines_between(first, end);
        here[i] = (struct iovec){remote->data[place] + first * LINE, (end - first) * LINE};
        there[i] = (struct iovec){(void *)(address + first * LINE), here[i].iov_len};
    }
    ssize_t size = process_vm_readv(remote->tid, here, count, there, count, 0);
    if (size < 0 && errno != EFAULT && errno != ESRCH) remote->refusal = errno;
    size_t done = 0;
    while (done < count && size >= (ssize_t)here[done].iov_len)
        size -= (ssize_t)here[done++].iov_len;
    for (size_t i = done; i < count; i++) {
        blocks[i]->readable = false;
        if (i > done) blocks[i]->look--;
    }
}

static void note_need(struct lp_prefetch *used, struct lp_remote_block *block, unsigned lines) {
    if (!block->listed && used->count < LP_PREFETCH_BLOCKS) block->listed = (uint8_t)++used->count;
    block->needed |= lines;
    if (block->listed) used->blocks[block->listed - 1] = block->address | block->needed;
}

static const unsigned char *block_at(struct lp_remote *remote, uint64_t address, unsigned lines) {
    size_t place = place_of(remote, address);
    struct lp_remote_block *block = &remote->blocks[place];
    bool is_known = block->look == remote->look && block->address == address;
    if (!is_known || (block->readable && lines & ~block->fetched)) {
        if (address < 4096 || remote->refusal) return NULL;
        fetch(remote, &(uint64_t){address | (is_known ? lines & ~block->fetched : ALL_LINES)}, 1);
    }
    if (!block->readable) return NULL;
    if (remote->used) note_need(remote->used, block, lines);
    return remote->data[place];
}

static bool remote_read(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    while (size) {
        size_t offset = address % LP_REMOTE_BLOCK, part = LP_MIN(size, LP_REMOTE_BLOCK - offset);
        unsigned lines = lines_between(offset / LINE, (offset + part - 1) / LINE + 1);
        const unsigned char *data = block_at((struct lp_remote *)memory, address - offset, lines);
        if (!data) return false;
        out = mempcpy(out, data + offset, part);
        address += part;
        size -= part;
    }
    return true;
}

void lp_remote_look(struct lp_remote *remote, pid_t tid, struct lp_prefetch *prefetch) {
    remote->memory.read = remote_read;
    remote->tid = tid;
    remote->refusal = 0;
    remote->look++;
    remote->used = prefetch;
    if (!prefetch || !prefetch->count) return;
    fetch(remote, prefetch->blocks, prefetch->count);
    /* A line stays on the list for as long as its block does. */
    for (size_t i = 0; i < prefetch->count; i++)
        remote->blocks[place_of(remote, prefetch->blocks[i] & -(uint64_t)LP_REMOTE_BLOCK)].needed =
            prefetch->blocks[i] & ALL_LINES;
    prefetch->count = 0;
}
