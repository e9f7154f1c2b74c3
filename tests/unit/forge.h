/* forge.h: recordings with good checksums around any bytes. */
#ifndef LP_TESTS_FORGE_H
#define LP_TESTS_FORGE_H

#include "src/record/format.h"
#include "src/record/reader.h"

/* A file that has no name, and no block yet. The caller closes it. */
struct lp_recording forge_file(void);

/* `raw` is the records and the times. The header's stored size and check are filled in. */
void forge_block(struct lp_recording *file, struct lp_block_header header, const uint8_t *raw);

#endif
