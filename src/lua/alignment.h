/* alignment.h: pairs the instructions of a trace's IR with those of its machine code or bytecode.
 *
 * LuaJIT keeps no map between them, but all three are in the same order. So this finds the best
 * common subsequence, as diff does. The IR gives the columns, and the other list is fed in as rows.
 */
#ifndef LP_LUA_ALIGNMENT_H
#define LP_LUA_ALIGNMENT_H

#include <stdint.h>

#include "src/wire/mix.h"

#define LP_MAX_COLUMNS 200

struct lp_ir_column {
    uint16_t ref;
    uint8_t kind; /* below 32 */
    uint8_t key;  /* from lp_alignment_key */
};

struct lp_code_row {
    uint32_t likely, possible; /* masks of the kinds that it pairs with */
    uint8_t key;
};

/* The best pairing so far, and in it the first pair that is at or past the one asked for. */
struct lp_pairing {
    uint16_t score;
    uint16_t row; /* counted from 1; 0 if there is no such pair */
    uint16_t ref;
};

struct lp_alignment {
    struct lp_ir_column columns[LP_MAX_COLUMNS];
    struct lp_pairing best[LP_MAX_COLUMNS + 1]; /* for each number of columns */
    unsigned column_count, row_count;
    unsigned from_row, from_ref;
};

/* A short hash of the name or the function that an instruction is about; 0 for none. */
static inline uint8_t lp_alignment_key(uint64_t object) {
    return object ? (uint8_t)(1 + (lp_mix(object, 0) >> 32) % UINT8_MAX) : 0;
}

static inline void lp_alignment_add_column(struct lp_alignment *alignment,
                                           struct lp_ir_column column) {
    if (alignment->column_count < LP_MAX_COLUMNS)
        alignment->columns[alignment->column_count++] = column;
}

/* Forgets the rows. */
static inline void lp_alignment_restart(struct lp_alignment *alignment) {
    alignment->row_count = 0;
    for (unsigned i = 0; i <= alignment->column_count; i++)
        alignment->best[i] = (struct lp_pairing){0, 0, 0};
}

static inline unsigned lp_pair_score(struct lp_code_row row, struct lp_ir_column column) {
    uint32_t kind = 1u << column.kind;
    if (!(row.likely & kind)) return (row.possible & kind) != 0;
    if (!row.key || !column.key) return row.key || column.key ? 2 : 4;
    return row.key == column.key ? 8 : 0;
}

/* Of equal pairings it keeps the earliest row, since repeated work is compiled only once. */
static inline void lp_alignment_add_row(struct lp_alignment *alignment, struct lp_code_row row) {
    struct lp_pairing *best = alignment->best, without = best[0];
    unsigned number = ++alignment->row_count;
    for (unsigned i = 0; (row.likely || row.possible) && i < alignment->column_count; i++) {
        struct lp_ir_column column = alignment->columns[i];
        struct lp_pairing paired = without;
        unsigned score = lp_pair_score(row, column);
        paired.score = (uint16_t)(paired.score + score);
        if (!paired.row && number >= alignment->from_row && column.ref >= alignment->from_ref)
            paired = (struct lp_pairing){paired.score, (uint16_t)number, column.ref};
        without = best[i + 1];
        if (score && paired.score > without.score && paired.score >= best[i].score)
            best[i + 1] = paired;
        else if (best[i].score > without.score)
            best[i + 1] = best[i];
    }
}

static inline struct lp_pairing lp_alignment_result(const struct lp_alignment *alignment) {
    return alignment->best[alignment->column_count];
}

#endif
