#include "src/record/excerpt.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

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
    return offset - excerpt->begin + sizeof(struct lp_file_header);
}

struct lp_excerpt lp_excerpt_start(int from, uint64_t begin, int to) {
    struct lp_excerpt excerpt = {from, to, begin, begin, begin, 0};
    copy(&excerpt, 0, 0, sizeof(struct lp_file_header));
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
