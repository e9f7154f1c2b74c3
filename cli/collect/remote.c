#include "cli/collect/remote.h"

#include <errno.h>
#include <sys/uio.h>

#include "src/base/alloc.h"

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

/* The kernel stops at the first block that it cannot read. Those after it stay unknown. */
static void fetch(struct lp_remote *remote, const uint64_t *addresses, size_t count) {
    struct iovec here[LP_PREFETCH_BLOCKS], there[LP_PREFETCH_BLOCKS];
    size_t places[LP_PREFETCH_BLOCKS];
    for (size_t i = 0; i < count; i++) {
        places[i] = place_of(remote, addresses[i]);
        remote->blocks[places[i]] =
            (struct lp_remote_block){addresses[i], remote->look, true, false};
        here[i] = (struct iovec){remote->data[places[i]], LP_REMOTE_BLOCK};
        there[i] = (struct iovec){(void *)addresses[i], LP_REMOTE_BLOCK};
    }
    ssize_t size = process_vm_readv(remote->tid, here, count, there, count, 0);
    if (size < 0 && errno != EFAULT && errno != ESRCH) remote->refusal = errno;
    size_t done = size > 0 ? (size_t)size / LP_REMOTE_BLOCK : 0;
    for (size_t i = done; i < count; i++) {
        remote->blocks[places[i]].readable = false;
        if (i > done) remote->blocks[places[i]].look--;
    }
}

static const unsigned char *block_at(struct lp_remote *remote, uint64_t address) {
    size_t place = place_of(remote, address);
    struct lp_remote_block *block = &remote->blocks[place];
    if (block->look != remote->look || block->address != address) {
        if (address < 4096 || remote->refusal) return NULL;
        fetch(remote, &address, 1);
    }
    if (!block->readable) return NULL;
    if (!block->used && remote->used && remote->used->count < LP_PREFETCH_BLOCKS)
        remote->used->blocks[remote->used->count++] = address;
    block->used = true;
    return remote->data[place];
}

static bool remote_read(struct lp_memory *memory, uint64_t address, void *out, size_t size) {
    while (size) {
        size_t offset = address % LP_REMOTE_BLOCK, part = LP_MIN(size, LP_REMOTE_BLOCK - offset);
        const unsigned char *data = block_at((struct lp_remote *)memory, address - offset);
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
    prefetch->count = 0;
}
