/* options.h: the commands and their options. Both are an interface: add, and never rename. */
#ifndef LP_OPTIONS_OPTIONS_H
#define LP_OPTIONS_OPTIONS_H

#include "cli/collect/collector.h"
#include "src/report/incidents.h"
#include "src/report/query.h"

/* A command takes whole groups of options. */
enum lp_option_group {
    LP_RECORD_OPTIONS = 1,
    LP_RUN_OPTIONS = 2,
    LP_ANALYSE_OPTIONS = 4,
    LP_WINDOW_OPTIONS = 8,
    LP_REPORT_OPTIONS = 16,
    LP_EXPORT_OPTIONS = 32,
    LP_VIEW_OPTIONS = 64,
    LP_NO_OPTIONS = 128, /* for a command that takes only --help */
    LP_ATTACH_OPTIONS = 256,
    LP_INJECT_OPTIONS = 512,
    LP_CI_OPTIONS = 1 << 10,
    LP_CHECK_OPTIONS = 1 << 11,
    LP_COMPARE_OPTIONS = 1 << 12,
    LP_HEAP_OPTIONS = 1 << 13,
    LP_DUMP_OPTIONS = 1 << 14,
    LP_FAMILY_OPTIONS = 1 << 15,
};

struct lp_options {
    const char *output, *format, *weight, *name;
    bool discards; /* -o /dev/null of a recording; `output` is then NULL */
    bool quiet, json, exact, full_command, wait_children, no_children, inject, count_instructions;
    uint64_t duration; /* of the recording or the window; 0 for no limit */
    uint64_t begin;
    bool no_open;
    bool live;
    unsigned live_port;     /* 0 for any that is free */
    const char *serve_host; /* NULL without --serve */
    unsigned serve_port;
    const char *token_file;
    const char *junit, *markdown;
    const char *budget, *write_budget;
    unsigned rate;
    uint32_t memory_rate;
    uint64_t keep_last, save_on_stall, save_on_slow; /* each 0 if it was not given */
    unsigned max_saves;
    enum lp_keeping keep_saves;
    unsigned runs; /* 0 for the default */
    double threshold;
    double function_threshold; /* INFINITY for none */
    const char *flamegraph;
    enum lp_scheduler_choice scheduler;
    struct lp_analysis_options analysis;
    struct lp_query query;
    LP_ARRAY(char *) libraries;
    char **operands; /* ends in NULL */
    char **workload; /* those of them that follow "--"; NULL without it */
};

static inline bool lp_wants_saves(const struct lp_options *options) {
    return options->save_on_stall || options->save_on_slow;
}

struct lp_command {
    const char *name, *operands, *purpose, *details;
    unsigned groups;
    int (*run)(const struct lp_options *options);
};

extern const struct lp_command lp_run_command, lp_attach_command, lp_top_command, lp_report_command,
    lp_view_command, lp_export_command, lp_dump_command, lp_check_command, lp_compare_command,
    lp_doctor_command, lp_heap_command;

/* `arguments` starts with the command's name. Exits on --help and on bad usage. */
void lp_parse_options(const struct lp_command *command, int count, char **arguments,
                      struct lp_options *options);

struct lp_window lp_window_of(const struct lp_options *options);

#endif
