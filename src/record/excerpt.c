#include "src/record/excerpt.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "src/base/alloc.h"
#include "src/record/format.h"

#define STEP (256u << 10)

/* Returns how much of it was copied. */
static size_t copy(struct lp_excerpt *excerpt, uint64_t from, uint64_t to, size_t size) {
    static char buffer[STEP];
    ssize_t done = pread(excerpt->from, buffer, size, (off_t)from);
    if (done > 0) done = pwrite(excerpt->to, buffer, (size_t)done, (off_t)to);
    if (done > 0) return (size_t)done;
    excerpt->error = done ? errno : ENODATA;
    return 0;
}

uint64_t lp_excerpt_offset(const struct lp_excerpt *excerpt, uint64_t offset) {
    return offset - excerpt->begin + excerpt->lead;
}

/* Copies the file's header. */
static struct lp_excerpt start(int from, uint64_t begin, uint64_t end, int to) {
    struct lp_excerpt excerpt = {from, to, begin, begin, end, sizeof(struct lp_file_header), 0};
    copy(&excerpt, 0, 0, sizeof(struct lp_file_header));
    return excerpt;
}

struct lp_excerpt lp_excerpt_start(int from, uint64_t begin, int to) {
    struct lp_excerpt excerpt = start(from, begin, begin, to);
    lp_excerpt_extend(&excerpt);
    return excerpt;
}

void lp_excerpt_extend(struct lp_excerpt *excerpt) {
    struct stat info;
    if (fstat(excerpt->from, &info) == 0) {
        excerpt->end = LP_MAX(excerpt->end, (uint64_t)info.st_size);
        if (lseek(excerpt->to, (off_t)lp_excerpt_offset(excerpt, excerpt->end), SEEK_SET) >= 0)
            return;
    }
    excerpt->error = errno;
}

bool lp_excerpt_step(struct lp_excerpt *excerpt) {
    if (!excerpt->error && excerpt->at < excerpt->end)
        excerpt->at += copy(excerpt, excerpt->at, lp_excerpt_offset(excerpt, excerpt->at),
                            LP_MIN(excerpt->end - excerpt->at, STEP));
    return excerpt->error || excerpt->at == excerpt->end;
}

int lp_excerpt_finish(struct lp_excerpt *excerpt) {
    while (!lp_excerpt_step(excerpt)) continue;
    return excerpt->error;
}

/* Returns its size. */
static size_t write_empty_block(struct lp_excerpt *excerpt, uint64_t offset, uint64_t time,
                                uint32_t flags) {
    struct {
        struct lp_block_header header;
        char stored[ZSTD_COMPRESSBOUND(0)];
    } block = {{flags, .begin = time, .end = time}};
    block.header.stored_size = (uint32_t)ZSTD_compress(block.stored, sizeof block.stored, "", 0, 1);
    block.header.check = lp_block_check(&block.header);
    size_t size = sizeof block.header + block.header.stored_size;
    ssize_t done = pwrite(excerpt->to, &block, size, (off_t)offset);
    if (done != (ssize_t)size) excerpt->error = done < 0 ? errno : ENOSPC;
    return size;
}

/* An empty block goes at each end: a reader counts time from the first block, and reports a file
 * without a last block as cut off. */
int lp_excerpt_copy_complete(int from, uint64_t begin, uint64_t end, uint64_t origin,
                             uint64_t until, int to) {
    struct lp_excerpt excerpt = start(from, begin, end, to);
    excerpt.lead += write_empty_block(&excerpt, excerpt.lead, origin, 0);
    write_empty_block(&excerpt, lp_excerpt_offset(&excerpt, end), until, LP_BLOCK_LAST);
    return lp_excerpt_finish(&excerpt);
}
