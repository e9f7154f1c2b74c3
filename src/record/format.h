/* format.h: the bytes of a recording. docs/reference/formats.md has the grammar.
 *
 * A file is a header and blocks. A block that opens a segment starts a snapshot of all that is
 * alive, and from there on names are defined again before their first use. Integers in headers
 * are little-endian; those in records are LEB128.
 */
#ifndef LP_RECORD_FORMAT_H
#define LP_RECORD_FORMAT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "src/model/event.h"
#include "src/wire/mix.h"

#define LP_FORMAT_MAGIC "\x89luaprof\r\n\x1a\n"
#define LP_FORMAT_VERSION 1

#define LP_MAX_BLOCK (4u << 20) /* before compression */
#define LP_MAX_RECORD_TEXT (256u << 10)

/* A file unpacks to at most so many times its size, and the allowance. That ties the time and the
 * memory of reading to its size. The writer pads a block that would be smaller. */
#define LP_MAX_EXPANSION 128
#define LP_EXPANSION_ALLOWANCE (4u << 20)

/* Threads, their loops and their Luas cost a reader most. A file has no more of them than it has
 * bytes, and these. */
#define LP_THREAD_ALLOWANCE 65536

struct lp_file_header {
    char magic[12];
    uint32_t version;
};

enum lp_block_flag { LP_BLOCK_OPENS_SEGMENT = 1, LP_BLOCK_LAST = 2 };

/* Above this, the flags hold the errno with which writing the next block failed, or 0. */
#define LP_BLOCK_ERROR_SHIFT 16

/* Followed by one zstd frame, with its checksum: the records, then a time step for each. A
 * skippable frame may pad it. */
struct lp_block_header {
    uint32_t flags;
    uint32_t stored_size, records_size, times_size;
    uint64_t begin, end; /* the time before the first step, and up to which all is recorded */
    uint64_t check;
};

static inline uint64_t lp_block_check(const struct lp_block_header *header) {
    uint64_t words[4], check = LP_FORMAT_VERSION;
    memcpy(words, header, sizeof words);
    for (size_t i = 0; i < 4; i++) check = lp_mix(check, words[i]);
    return check;
}

/* Kinds of record below these are events. */
enum lp_definition {
    LP_DEFINE_TEXT = 128, /* id, text */
    LP_DEFINE_FUNCTION,   /* id, name, file, defined, shape, origin, source, variant, address */
    LP_DEFINE_STACK,      /* id, caller, function, line */
    LP_SNAPSHOT_END,
    LP_DEFINE_LINE, /* a function's file or source, line, text */
};

_Static_assert((int)LP_EVENT_COUNT <= (int)LP_DEFINE_TEXT, "events and definitions share a byte");

#endif
