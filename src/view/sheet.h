/* sheet.h: one input of the viewer, in the form that the page reads (viewer/data.js).
 *
 * A row is a series of LEB128 numbers: its first time, then pieces that touch.
 *
 *   piece = tag * 4 + 0, length                       one state
 *         | tag * 4 + 1, length, tid, resumer         the same, and from here on run by these
 *         | tag * 4 + 2, length, weight               a mixture, and the time of its first part
 *         | tag * 4 + 3, weight                       a further part of that mixture
 *
 * A tag is a state with what explains it. Tag 0 is nothing at all.
 */
#ifndef LP_VIEW_SHEET_H
#define LP_VIEW_SHEET_H

#include "src/base/json.h"
#include "src/export/plan.h"

#define LP_MIXTURE_PARTS 12 /* beyond these a part joins another of its state, if there is one */

struct lp_bytes {
    uint8_t *items;
    size_t count, capacity;
};

void lp_put_number(struct lp_bytes *bytes, uint64_t number);

#define LP_PUT_NUMBERS(bytes, ...)                                                                 \
    do {                                                                                           \
        const uint64_t lp_numbers[] = {__VA_ARGS__};                                               \
        for (size_t lp_at = 0; lp_at < LP_COUNT(lp_numbers); lp_at++)                              \
            lp_put_number(bytes, lp_numbers[lp_at]);                                               \
    } while (0)

enum lp_row_kind { LP_ROW_OTHER, LP_ROW_THREAD, LP_ROW_COROUTINE, LP_ROW_GPU };

/* The numbers that follow the rows. */
enum lp_sheet_part {
    LP_PART_STACKS,  /* caller, function and line of each, from id 1 */
    LP_PART_SAMPLES, /* time step, thread's row + 1, coroutine's row + 1, stack, weight */
    LP_PART_ZONES,   /* see zones.h */
    LP_PART_NAMES,   /* the same: the time for which a coroutine had each given name */
    LP_PART_FRAMES,  /* see annotations.h */
    LP_PART_NATIVES, /* for each sample: 2 * its stack with native frames, + 1 for an estimate */
    LP_PART_ALLOCATIONS,  /* as the samples, with bytes for weights */
    LP_PART_LIVE,         /* stack and bytes, at the end */
    LP_PART_PAUSES,       /* begin, length, pid, thread's row + 1, coroutine's row + 1 */
    LP_PART_SAMPLE_NOTES, /* for each sample: 2 * how many were joined, + 1 if its line is unsure */
    LP_PART_UNSAMPLED,    /* stack and CPU time that no sample stands for, in the whole window */
    LP_SHEET_PARTS
};

struct lp_piece {
    uint64_t begin, end;
    uint32_t tag, state;
    uint32_t tid;     /* of the thread that ran a coroutine, or 0 */
    uint64_t resumer; /* the number of the coroutine that resumed it, or 0 */
};

struct lp_sheet_row {
    char *entity, *label, *task, *process, *group;
    enum lp_row_kind kind;
    uint64_t members; /* for a row that stands for many; else 0 */
    bool failed;
    uint32_t unsampled; /* the stack that shows its CPU time where no sample does */
    struct lp_bytes bytes;
    uint64_t pieces;
    /* While it is built: */
    uint64_t run, long_span; /* as in struct lp_row */
    const struct lp_whole *wholes;
    uint64_t end, resumer;
    uint32_t tid;
    uint64_t merged, merged_end;
    LP_ARRAY(struct lp_row_part) parts;
};

struct lp_row_part {
    uint32_t tag, state;
    uint64_t weight;
};

struct lp_sheet {
    cJSON *facts; /* all that the page gets as JSON; `tags` and `rows` are added here */
    cJSON *tags;
    bool shows_secrets; /* set it before a recording is added; see src/export/conceal.h */
    /* Likewise, or NULL: the findings and figures to show in the place of the window's own. It is
     * concluded, and is used up. */
    struct lp_report *whole_run;
    bool is_cut_off;                 /* the recording is, or it is damaged */
    struct lp_view_version *version; /* set it to keep a recording's functions there */
    uint32_t tag_count;
    LP_ARRAY(struct lp_sheet_row) rows;
    struct lp_bytes parts[LP_SHEET_PARTS];
};

/* `offset` is the time from the earliest input's start to this one's. */
void lp_sheet_init(struct lp_sheet *sheet, const char *path, uint64_t offset);

/* `colour` is the one that the input gives, if any. A state with one of luaprof's names also gets
 * luaprof's colours and label, and the page uses those if all states have them. */
void lp_sheet_add_state(struct lp_sheet *sheet, const char *name, const char *colour);

/* Any text may be empty. Returns the new tag. */
uint32_t lp_sheet_add_tag(struct lp_sheet *sheet, uint32_t state, uint32_t stack, const char *call,
                          const char *note);

/* Pieces come in order of time. Short ones are merged as the row's `run` says. */
void lp_row_add(struct lp_sheet_row *row, struct lp_piece piece);

/* For a row that is mixed throughout. `parts` may weigh more than the time from `begin` to `end`.
 */
void lp_row_add_mixture(struct lp_sheet_row *row, uint64_t begin, uint64_t end,
                        const struct lp_row_part *parts, size_t count);

/* Writes the sheet as two script elements, and frees it. */
void lp_sheet_write(struct lp_sheet *sheet, FILE *out);

void lp_sheet_free(struct lp_sheet *sheet);

#endif
