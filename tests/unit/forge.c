#include "tests/unit/forge.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

static void append(const struct lp_recording *file, const void *bytes, size_t size) {
    if (write(file->fd, bytes, size) != (ssize_t)size) abort();
}

struct lp_recording forge_file(void) {
    struct lp_recording file = {.fd = memfd_create("recording", 0)};
    struct lp_file_header header = {.version = LP_FORMAT_VERSION};
    memcpy(header.magic, LP_FORMAT_MAGIC, sizeof header.magic);
    append(&file, &header, sizeof header);
    return file;
}

void forge_block(struct lp_recording *file, struct lp_block_header header, const uint8_t *raw) {
    size_t size = (size_t)header.records_size + header.times_size, room = ZSTD_compressBound(size);
    uint8_t *stored = lp_alloc(room);
    header.stored_size = (uint32_t)ZSTD_compress(stored, room, raw, size, 1);
    header.check = lp_block_check(&header);
    append(file, &header, sizeof header);
    append(file, stored, header.stored_size);
    free(stored);
}
