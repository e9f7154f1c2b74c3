/* run.h: the facts of a recording that belong to no thread or coroutine. */
#ifndef LP_MODEL_RUN_H
#define LP_MODEL_RUN_H

#include <stdbool.h>

#include "src/base/alloc.h"
#include "src/model/event.h"
#include "src/wire/records.h"

struct lp_run_runtime {
    int32_t pid;
    enum lp_route route;
    char *version;
    char *file;
    uint64_t time; /* when it was found */
};

struct lp_run {
    uint64_t wall_start; /* nanoseconds since 1970 */
    char *host;
    LP_ARRAY(char *) command;
    enum lp_scheduler scheduler;
    uint64_t rate;        /* of samples, a second */
    bool measures_memory; /* recordings of the first release do not */
    uint64_t memory_rate; /* bytes that a sample of allocations stands for; 0 for no samples */
    unsigned memory_gaps; /* enum lp_memory_gap */
    LP_ARRAY(struct lp_run_runtime) runtimes;
    LP_ARRAY(char *) warnings;
    uint64_t lost, late;
    uint64_t folded; /* resumes that are counted, but not recorded one by one */
    bool counts_instructions;
    char *miscount;   /* why that count cannot be trusted, as part of a sentence; else NULL */
    char *blind_spot; /* the first warning that some Lua ran unrecorded; else NULL */
    bool complete;    /* the recording has its end */
    bool has_status;  /* the command ended within it */
    int wait_status;
    /* It is an attachment of an earlier luaprof, which did not say which threads were under way. */
    bool hides_births;
};

/* For an LP_FACT. Repeated facts are kept once. */
void lp_run_apply(struct lp_run *run, const struct lp_event *event);

/* Repeats all facts but the losses and the end. */
void lp_run_snapshot(const struct lp_run *run, uint64_t time, struct lp_sink *sink);

void lp_run_warn(struct lp_run *run, const char *format, ...) LP_PRINTF(2, 3);

/* Whether some Lua has run unrecorded, or is known and has not been hooked since. */
bool lp_run_misses_lua(const struct lp_run *run);

/* The command as one line, for the caller to free. */
char *lp_run_command_line(const struct lp_run *run);

void lp_run_free(struct lp_run *run);

#endif
