#include "cli/live/tail.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "src/wire/stamp.h"

#define LONGEST_WINDOW (10 * LP_SECOND)
#define MOST_BYTES (4u << 20) /* of records in the window, so a busy program gets a shorter one */

void lp_tail_follow(struct lp_tail *tail, int fd) {
    if (tail->fd >= 0) close(tail->fd);
    tail->fd = fd;
    tail->size = sizeof(struct lp_file_header);
    tail->blocks.count = 0;
}

static bool read_block(struct lp_tail *tail, uint64_t file_size) {
    struct lp_block_header header;
    if (pread(tail->fd, &header, sizeof header, (off_t)tail->size) != sizeof header ||
        header.check != lp_block_check(&header) ||
        tail->size + sizeof header + header.stored_size > file_size)
        return false;
    if (!tail->blocks.count) tail->origin = header.begin;
    *LP_APPEND(tail->blocks) = (struct lp_tail_block){tail->size, header};
    tail->size += sizeof header + header.stored_size;
    return true;
}

/* A snapshot takes no time, so a large one must not be all that the window holds. */
static void move_window(struct lp_tail *tail) {
    const struct lp_tail_block *first = &tail->blocks.items[tail->blocks.count - 1];
    uint64_t end = first->header.end, earliest = end - LP_MIN(end, LONGEST_WINDOW);
    for (uint64_t bytes = 0; first > tail->blocks.items && first->header.begin > earliest;
         first--) {
        bytes += first->header.records_size;
        if (bytes >= MOST_BYTES && first->header.begin < end) break;
    }
    tail->window = (struct lp_window){LP_MAX(earliest, first->header.begin), end};
    while (first > tail->blocks.items && !(first->header.flags & LP_BLOCK_OPENS_SEGMENT)) first--;
    tail->blocks.count -= (size_t)(first - tail->blocks.items);
    memmove(tail->blocks.items, first, tail->blocks.count * sizeof *first);
}

void lp_tail_update(struct lp_tail *tail) {
    struct stat info;
    if (fstat(tail->fd, &info) != 0) return;
    while (read_block(tail, (uint64_t)info.st_size)) {
    }
    if (tail->blocks.count) move_window(tail);
}

static bool copy(int from, uint64_t begin, uint64_t end, int to) {
    for (off_t at = (off_t)begin; (uint64_t)at < end;)
        if (sendfile(to, from, &at, end - (uint64_t)at) <= 0) return false;
    return true;
}

static bool write_empty_block(int fd, uint64_t time, uint32_t flags) {
    struct {
        struct lp_block_header header;
        char stored[ZSTD_COMPRESSBOUND(0)];
    } block = {{flags, .begin = time, .end = time}};
    block.header.stored_size = (uint32_t)ZSTD_compress(block.stored, sizeof block.stored, "", 0, 1);
    block.header.check = lp_block_check(&block.header);
    size_t size = sizeof block.header + block.header.stored_size;
    return write(fd, &block, size) == (ssize_t)size;
}

/* A reader counts time from the first block, and without a last one calls the file cut off. */
int lp_tail_copy(const struct lp_tail *tail) {
    int fd = memfd_create("luaprof-live", MFD_CLOEXEC);
    if (fd < 0 || (copy(tail->fd, 0, sizeof(struct lp_file_header), fd) &&
                   write_empty_block(fd, tail->origin, 0) &&
                   copy(tail->fd, tail->blocks.items[0].offset, tail->size, fd) &&
                   write_empty_block(fd, tail->window.end, LP_BLOCK_LAST)))
        return fd;
    close(fd);
    return -1;
}
