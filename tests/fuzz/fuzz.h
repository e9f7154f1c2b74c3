/* fuzz.h: the fuzz targets, and what they share. A fault shows as a sanitizer's report, a hang, a
 * huge allocation or a failed REQUIRE. */
#ifndef LP_TESTS_FUZZ_H
#define LP_TESTS_FUZZ_H

#include <stdio.h>
#include <string.h>

#include "src/budget/budget.h"
#include "src/record/reader.h"
#include "src/view/sheet.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);                    \
        abort();                                                                                   \
    } while (0)

struct target {
    const char *name;
    void (*take)(const uint8_t *bytes, size_t size);
    void (*sow)(void); /* calls add_seed */
    /* For an input that is a head and records, which byte mutations rarely move whole; else 0. */
    size_t head_size;
    size_t (*record_size)(const uint8_t *record, size_t left); /* more than `left` if it is cut */
    void (*make_record)(struct lp_bytes *out, uint64_t *seed);
};

extern const struct target budget_target, chunks_target, elf_target, recording_target, stack_target,
    statemap_target;

void add_seed(const void *bytes, size_t size);

static inline void add_text_seed(const char *text) {
    add_seed(text, strlen(text));
}

void append(struct lp_bytes *bytes, const void *more, size_t size);

/* Where output goes that nothing looks at. */
extern FILE *nowhere;

/* outputs.c: each replays a recording, and writes what a command would. */
bool try_report(struct lp_recording *recording, struct lp_window window); /* false if refused */
void try_exports(struct lp_recording *recording, struct lp_window window, unsigned variant);
void try_sheet(struct lp_recording *recording, struct lp_window window, bool is_small);
void try_budget(struct lp_recording *recording, const struct lp_budget *budget); /* NULL: a draft */
void try_comparison(struct lp_recording *recording, struct lp_window window, bool by_instructions);

/* recording.c: a recording with every kind of event. The caller closes its file. */
struct lp_recording sample_recording(void);

#endif
