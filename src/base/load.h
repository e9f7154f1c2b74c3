/* load.h: reads a small file whole. */
#ifndef LP_BASE_LOAD_H
#define LP_BASE_LOAD_H

#include <stddef.h>

/* The content and a NUL, for the caller to free; or NULL with errno, which is EFBIG beyond `most`.
 */
char *lp_load_file(const char *path, size_t most, size_t *size);

#endif
