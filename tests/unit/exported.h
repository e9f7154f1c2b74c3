/* exported.h: exports a story, and reads back what is in the output. */
#ifndef LP_TESTS_EXPORTED_H
#define LP_TESTS_EXPORTED_H

#include <cjson/cJSON.h>

#include "src/export/formats.h"
#include "tests/unit/story.h"

struct output {
    char *text; /* for the caller to free */
    size_t size;
};

struct output export_as(const char *format, enum lp_weight weight, struct story story,
                        struct lp_window window);

struct pprof_totals {
    uint64_t samples, ns;
};

struct pprof_totals pprof_totals(struct output output);

/* The state whose name `text` starts with, or LP_STATE_COUNT. */
enum lp_state state_named(const char *text);

uint64_t trace_time(const cJSON *event, const char *clock);

#endif
