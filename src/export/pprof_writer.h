/* pprof_writer.h: writes a gzipped profile in pprof's format, piece by piece. */
#ifndef LP_EXPORT_PPROF_WRITER_H
#define LP_EXPORT_PPROF_WRITER_H

#include <stdio.h>

#include "src/model/names.h"

struct lp_pprof_type {
    const char *name, *unit;
};

struct lp_pprof_label {
    const char *key, *text;
};

struct lp_pprof;

/* `wall_begin` counts nanoseconds since 1970. */
struct lp_pprof *lp_pprof_begin(const struct lp_names *names, const char *program,
                                uint64_t wall_begin, uint64_t duration, FILE *out);

/* Once for each value of a sample, in their order. */
void lp_pprof_add_type(struct lp_pprof *writer, struct lp_pprof_type type);

void lp_pprof_set_period(struct lp_pprof *writer, struct lp_pprof_type type, uint64_t period,
                         const char *default_type);
void lp_pprof_add_comment(struct lp_pprof *writer, const char *text);

/* `labels` ends in one without a key. */
void lp_pprof_add_sample(struct lp_pprof *writer, uint32_t stack, const int64_t *values,
                         size_t count, const struct lp_pprof_label *labels);

/* The label for a sample with these flags. It has no key unless they tell of an estimate. */
struct lp_pprof_label lp_pprof_doubt(unsigned sample_flags);

/* Frees the writer. */
void lp_pprof_end(struct lp_pprof *writer);

#endif
