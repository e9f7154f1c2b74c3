#include "cli/live/tail.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/record/excerpt.h"
#include "src/record/format.h"
#include "src/wire/stamp.h"

#define LONGEST_WINDOW (10 * LP_SECOND)
#define MOST_BYTES (4u << 20) /* of records in the window, so a busy program gets a shorter one */

void lp_tail_follow(struct lp_tail *tail, int fd) {
    if (tail->fd >= 0) close(tail->fd);
    tail->fd = fd;
    tail->size = sizeof(struct lp_file_header);
    tail->backlog.parts.count = 0;
}

static bool read_block(struct lp_tail *tail, uint64_t file_size) {
    struct lp_block_header header;
    if (pread(tail->fd, &header, sizeof header, (off_t)tail->size) != sizeof header ||
        header.check != lp_block_check(&header) ||
        tail->size + sizeof header + header.stored_size > file_size)
        return false;
    if (!tail->backlog.parts.count) tail->origin = header.begin;
    *LP_APPEND(tail->backlog.parts) = (struct lp_backlog_part){
        header.begin, tail->size, header.flags & LP_BLOCK_OPENS_SEGMENT, header.records_size};
    tail->window.end = header.end;
    tail->size += sizeof header + header.stored_size;
    return true;
}

/* The window reaches back by LONGEST_WINDOW or by MOST_BYTES, whichever comes first. A segment's
 * opening snapshot covers no time, so the window goes on past a large one rather than be empty. */
static void move_window(struct lp_tail *tail) {
    uint64_t end = tail->window.end, earliest = end - LP_MIN(end, LONGEST_WINDOW);
    const struct lp_backlog_part *oldest = lp_backlog_at(&tail->backlog, earliest);
    const struct lp_backlog_part *first = lp_backlog_at(&tail->backlog, UINT64_MAX);
    for (uint64_t bytes = 0; first > oldest; first--) {
        bytes += first->records_size;
        if (bytes >= MOST_BYTES && first->begin < end) break;
    }
    tail->window.begin = LP_MAX(earliest, first->begin);
    lp_backlog_keep_from(&tail->backlog, first);
}

void lp_tail_update(struct lp_tail *tail) {
    struct stat info;
    if (fstat(tail->fd, &info) != 0) return;
    while (read_block(tail, (uint64_t)info.st_size)) {
    }
    if (tail->backlog.parts.count) move_window(tail);
}

int lp_tail_copy(const struct lp_tail *tail) {
    int fd = memfd_create("luaprof-live", MFD_CLOEXEC);
    if (fd < 0) return -1;
    int error = lp_excerpt_copy_complete(tail->fd, tail->backlog.parts.items[0].offset, tail->size,
                                         tail->origin, tail->window.end, fd);
    if (!error) return fd;
    close(fd);
    errno = error;
    return -1;
}
