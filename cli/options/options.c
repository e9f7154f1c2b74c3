#include "cli/options/options.h"

#include <getopt.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/io/path.h"
#include "src/base/text.h"
#include "src/compare/ranks.h"

#define HELP_INDENT 26
#define HELP_WIDTH 80
#define LEAST_KEPT UINT64_C(100000000)
#define LEAST_SAVED_STALL UINT64_C(1000000)
#define DEFAULT_THRESHOLD 5
#define DEFAULT_SAVES 10
#define SERVED_PORT 6060
#define KEPT_WHILE_SERVING UINT64_C(60000000000)
#define LONGEST_KEPT_WHOLE (10 * KEPT_WHILE_SERVING)
#define MOST_SAVES 100000
#define MOST_ROWS 1000000

enum key {
    HELP = 'h',
    OUTPUT = 'o',
    QUIET = 'q',
    DURATION = 256,
    SCHEDULER,
    RATE,
    MEMORY_RATE,
    KEEP_LAST,
    SAVE_ON_STALL,
    SAVE_ON_SLOW,
    MAX_SAVES,
    KEEP_SAVES,
    COUNT_INSTRUCTIONS,
    LIVE,
    SERVE,
    TOKEN_FILE,
    WAIT_CHILDREN,
    NO_CHILDREN,
    NAME,
    INJECT,
    STALL,
    LIBRARY,
    BEGIN,
    NO_OPEN,
    JSON,
    TOP,
    TREE,
    CALLERS,
    LINES,
    BY,
    NATIVE,
    INTERPRETER,
    FORMAT,
    WEIGHT,
    EXACT,
    FULL_COMMAND,
    RUNS,
    THRESHOLD,
    FUNCTION_THRESHOLD,
    FLAMEGRAPH,
    BUDGET,
    WRITE_BUDGET,
    JUNIT,
    MARKDOWN,
};

static const struct option_row {
    unsigned groups;
    enum key key;
    const char *name, *value, *help;
} entries[] = {
    {LP_CHECK_OPTIONS, BUDGET, "budget", "FILE", "the limits to hold the run to, as JSON"},
    {LP_CHECK_OPTIONS, WRITE_BUDGET, "write-budget", "FILE",
     "write a budget with headroom from this run"},
    {LP_RECORD_OPTIONS, OUTPUT, "output", "NAME",
     "write NAME.luaprof and NAME.json (default: luaprof-COMMAND-PID; /dev/null: no files)"},
    {LP_RECORD_OPTIONS, QUIET, "quiet", NULL, "print only luaprof's own failures"},
    {LP_RECORD_OPTIONS, DURATION, "duration", "TIME",
     "stop recording after TIME; the program goes on"},
    {LP_RECORD_OPTIONS, RATE, "rate", "HZ",
     "sample each running thread's Lua stack about HZ times a second (default 1000; 0 for never)"},
    {LP_RECORD_OPTIONS, MEMORY_RATE, "memory-rate", "BYTES",
     "sample Lua's allocations about once in BYTES (default 128KB; 0 leaves the allocator alone)"},
    {LP_RECORD_OPTIONS, SCHEDULER, "scheduler", "HOW",
     "learn when threads are off CPU from perf events or from /proc: auto (default), perf or proc"},
    {LP_RECORD_OPTIONS, KEEP_LAST, "keep-last", "TIME",
     "keep only the last TIME, so that disk and memory stay bounded however long it runs"},
    {LP_RECORD_OPTIONS, SAVE_ON_STALL, "save-on-stall", "TIME",
     "save the time around each stall longer than TIME as NAME-stall-N.luaprof, as it happens"},
    {LP_RECORD_OPTIONS, SAVE_ON_SLOW, "save-on-slow", "TIME",
     "save the time around each request longer than TIME as NAME-slow-N.luaprof, as it happens"},
    {LP_RECORD_OPTIONS, MAX_SAVES, "max-saves", "N", "keep at most N such files (default 10)"},
    {LP_RECORD_OPTIONS, KEEP_SAVES, "keep-saves", "WHICH",
     "which files to keep when there are more: first (default), worst (default with --serve) or "
     "latest"},
    {LP_RECORD_OPTIONS | LP_COMPARE_OPTIONS, COUNT_INSTRUCTIONS, "count-instructions", NULL,
     "count instructions and calls exactly; this sets a Lua hook, and slows Lua many times "
     "over"},
    {LP_RUN_OPTIONS | LP_ATTACH_OPTIONS, LIVE, "live", "[=PORT]",
     "serve a live page of the last seconds, with a console, on 127.0.0.1 (default: a free port)"},
    {LP_RUN_OPTIONS | LP_ATTACH_OPTIONS, SERVE, "serve", "[=[ADDRESS:]PORT]",
     "serve /metrics for Prometheus and /debug/pprof/ (default 127.0.0.1:6060); --keep-last is "
     "then 1m by default, unless --duration is 10m or less"},
    {LP_RUN_OPTIONS | LP_ATTACH_OPTIONS, TOKEN_FILE, "token-file", "FILE",
     "the bearer token that --serve demands, as it must off loopback (default: $LUAPROF_TOKEN)"},
    {LP_RUN_OPTIONS | LP_CHECK_OPTIONS, WAIT_CHILDREN, "wait-children", NULL,
     "record until every process that the command started has ended, as a daemon needs"},
    {LP_ATTACH_OPTIONS, NAME, "name", "COMM",
     "attach to every process of this name, as ps shows it, and to those that start later"},
    {LP_FAMILY_OPTIONS, NO_CHILDREN, "no-children", NULL,
     "take only the processes that are named, and none of their descendants"},
    {LP_INJECT_OPTIONS, INJECT, "inject", NULL,
     "load the library even where that may kill the process, as under a seccomp filter"},
    {LP_VIEW_OPTIONS, OUTPUT, "output", "FILE",
     "write to FILE (default: the first input's name with .html; -: standard output)"},
    {LP_VIEW_OPTIONS, NO_OPEN, "no-open", NULL, "do not open a browser"},
    {LP_REPORT_OPTIONS, JSON, "json", NULL, "print the whole report as JSON"},
    {LP_REPORT_OPTIONS, TOP, "top", "N", "list the N functions that cost most in themselves"},
    {LP_REPORT_OPTIONS, TREE, "tree", NULL, "show who calls what, from the outermost function"},
    {LP_REPORT_OPTIONS, CALLERS, "callers", "GLOB",
     "show the lines that call the matching functions, and their callers"},
    {LP_REPORT_OPTIONS, LINES, "lines", "GLOB",
     "show the source of the matching functions, with each line's CPU time"},
    {LP_REPORT_OPTIONS, BY, "by", "WHAT",
     "what a row of --top, --tree or --callers stands for: function, line or file"},
    {LP_REPORT_OPTIONS, WEIGHT, "weight", "KIND",
     "what those add up: cpu (default), gc, alloc or live"},
    {LP_DUMP_OPTIONS, JSON, "json", NULL, "print the groups as JSON"},
    {LP_HEAP_OPTIONS, DURATION, "duration", "TIME",
     "look twice, TIME apart, and rank the holders by how much they have grown"},
    {LP_HEAP_OPTIONS, JSON, "json", NULL, "print all holders as JSON"},
    {LP_COMPARE_OPTIONS, RUNS, "runs", "N",
     "measure each command N times (default 30, and at least 5 for a verdict; by instructions, 3)"},
    {LP_COMPARE_OPTIONS, THRESHOLD, "threshold", "PERCENT",
     "call a smaller change the same (default 5)"},
    {LP_COMPARE_OPTIONS, FUNCTION_THRESHOLD, "function-threshold", "PERCENT",
     "also fail if one function is slower by more than PERCENT, even if the total is the same"},
    {LP_COMPARE_OPTIONS, JSON, "json", NULL, "print the result as JSON"},
    {LP_COMPARE_OPTIONS, FLAMEGRAPH, "flamegraph", "FILE",
     "also write a differential flame graph, as SVG"},
    {LP_EXPORT_OPTIONS, FORMAT, "format", "FORMAT",
     "what to write: statemap, svg, trace, pprof or folded"},
    {LP_EXPORT_OPTIONS, WEIGHT, "weight", "KIND",
     "what pprof and folded add up: cpu (default), blocked, suspended, gc, alloc, live, zone-wall, "
     "zone-cpu or zone-gpu"},
    {LP_EXPORT_OPTIONS, BY, "by", "WHAT",
     "what a frame of folded stands for: function, line or file"},
    {LP_REPORT_OPTIONS | LP_EXPORT_OPTIONS, NATIVE, "native", NULL,
     "also show the frames of C, C++ and Rust, and system calls"},
    {LP_REPORT_OPTIONS | LP_EXPORT_OPTIONS, INTERPRETER, "interpreter", NULL,
     "as --native, and also show the frames of Lua's own machinery"},
    {LP_EXPORT_OPTIONS, EXACT, "exact", NULL, "keep all of a statemap or a trace, however large"},
    {LP_RUN_OPTIONS | LP_ATTACH_OPTIONS | LP_VIEW_OPTIONS | LP_EXPORT_OPTIONS, FULL_COMMAND,
     "full-command", NULL,
     "show the command's arguments, error messages and code given to load, which may hold secrets"},
    {LP_EXPORT_OPTIONS, OUTPUT, "output", "FILE", "write to FILE (default, or -: standard output)"},
    {LP_ANALYSE_OPTIONS, STALL, "stall", "TIME",
     "report what holds its thread for longer than TIME (default 20ms)"},
    {LP_ANALYSE_OPTIONS | LP_COMPARE_OPTIONS, LIBRARY, "library", "GLOB",
     "treat matching files as library code, and blame their callers; may be repeated"},
    {LP_CI_OPTIONS, JUNIT, "junit", "FILE", "also write the result as JUnit XML"},
    {LP_CI_OPTIONS, MARKDOWN, "markdown", "FILE",
     "also write the result as Markdown, for a pull request"},
    {LP_WINDOW_OPTIONS, BEGIN, "begin", "TIME", "start TIME into the recording"},
    {LP_WINDOW_OPTIONS, DURATION, "duration", "TIME", "cover only TIME"},
    {~0u, HELP, "help", NULL, "print this help"},
};

static int value_kind(const struct option_row *entry) {
    return !entry->value            ? no_argument
           : entry->value[0] == '[' ? optional_argument
                                    : required_argument;
}

static _Noreturn void print_help(const struct lp_command *command) {
    struct lp_screen screen = {HELP_WIDTH, false};
    bool takes_time = false;
    printf("Usage: luaprof %s [OPTION...] %s\n\n", command->name, command->operands);
    lp_print_wrapped(stdout, screen, 0, command->details);
    printf("\nOptions:\n");
    for (const struct option_row *entry = entries; entry < entries + LP_COUNT(entries); entry++) {
        if (!(entry->groups & command->groups)) continue;
        int width = entry->key < DURATION ? printf("  -%c, ", entry->key) : printf("      ");
        width += printf("--%s%s%s", entry->name, value_kind(entry) == required_argument ? " " : "",
                        entry->value ? entry->value : "");
        if (width >= HELP_INDENT) putchar('\n');
        printf("%*s", width < HELP_INDENT ? HELP_INDENT - width : HELP_INDENT, "");
        lp_print_wrapped(stdout, screen, HELP_INDENT, entry->help);
        takes_time |= entry->value && strcmp(entry->value, "TIME") == 0;
    }
    if (takes_time) printf("\nTIME is a number and ns, us, ms, s or m, such as 1.5s.\n");
    lp_finish_output();
    exit(0);
}

static uint64_t time_value(const char *option, const char *text, bool may_be_zero) {
    uint64_t time;
    if (!lp_parse_time(text, &time))
        lp_fail("--%s: '%s' is not a time; write a number and ns, us, ms, s or m, such as 1.5s",
                option, text);
    if (!time && !may_be_zero) lp_fail("--%s: the time must be above 0", option);
    return time;
}

static uint64_t time_from(const char *option, const char *text, uint64_t least) {
    uint64_t time = time_value(option, text, true);
    if (time < least)
        lp_fail("--%s: the time must be at least %s", option, lp_show_time(least).text);
    return time;
}

static unsigned count_value(const char *option, const char *text, const char *unit, unsigned least,
                            unsigned most) {
    unsigned long count = strtoul(text, NULL, 10);
    if (!text[0] || text[strspn(text, "0123456789")] || count < least || count > most)
        lp_fail("--%s: '%s' is not a whole number of %s from %u to %u", option, text, unit, least,
                most);
    return (unsigned)count;
}

static uint32_t memory_rate_value(const char *text) {
    uint64_t bytes;
    if (!lp_parse_bytes(text, &bytes) || bytes > LP_MAX_MEMORY_RATE)
        lp_fail("--memory-rate: '%s' is not a size up to 1GB; write a number of bytes, or one such "
                "as 16KB",
                text);
    return (uint32_t)bytes;
}

static unsigned port_value(const char *option, const char *text) {
    unsigned long port = strtoul(text, NULL, 10);
    if (!text[0] || text[strspn(text, "0123456789")] || port > UINT16_MAX)
        lp_fail("--%s: '%s' is not a port; write a number up to 65535, as in --%s=8080", option,
                text, option);
    return (unsigned)port;
}

static void set_served_address(struct lp_options *options, const char *text) {
    static char host[64];
    const char *colon = text ? strrchr(text, ':') : NULL;
    options->serve_host = "127.0.0.1";
    options->serve_port = text ? port_value("serve", colon ? colon + 1 : text) : SERVED_PORT;
    if (!colon) return;
    int brackets = text[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    if (strcmp(host, "localhost") != 0) options->serve_host = host;
}

static enum lp_keeping keeping_value(const char *text) {
    if (strcmp(text, "first") == 0) return LP_KEEP_FIRST;
    if (strcmp(text, "worst") == 0) return LP_KEEP_WORST;
    if (strcmp(text, "latest") == 0) return LP_KEEP_LATEST;
    lp_fail("--keep-saves: '%s' is not first, worst or latest", text);
}

static double percent_value(const char *option, const char *text) {
    char *end;
    size_t digits = strspn(text, "0123456789.");
    double percent = strtod(text, &end);
    if (!digits || end != text + digits || end[*end == '%'] || percent > 1e6)
        lp_fail("--%s: '%s' is not a percentage, such as 5 or 0.5", option, text);
    return percent;
}

static enum lp_scheduler_choice scheduler_value(const char *text) {
    if (strcmp(text, "auto") == 0) return LP_CHOOSE_AUTO;
    if (strcmp(text, "perf") == 0) return LP_CHOOSE_PERF;
    if (strcmp(text, "proc") == 0) return LP_CHOOSE_PROC;
    lp_fail("--scheduler: '%s' is not auto, perf or proc", text);
}

static enum lp_grouping grouping_value(const char *text) {
    if (strcmp(text, "function") == 0) return LP_BY_FUNCTION;
    if (strcmp(text, "line") == 0) return LP_BY_LINE;
    if (strcmp(text, "file") == 0) return LP_BY_FILE;
    lp_fail("--by: '%s' is not function, line or file", text);
}

static void ask(struct lp_query *query, enum lp_question question, const char *value) {
    const char *glob = question == LP_ASK_TOP ? NULL : value;
    const char *option = lp_question_option(question);
    if (query->question && (query->question != question || glob))
        lp_fail("%s cannot follow %s; a report answers one question at a time", option,
                lp_question_option(query->question));
    if (glob && !glob[0]) lp_fail("%s: the glob is empty", option);
    if (question == LP_ASK_TOP) query->rows = count_value("top", value, "rows", 1, MOST_ROWS);
    query->question = question;
    query->glob = glob;
}

static void ask_for_frames(struct lp_options *options, enum lp_detail detail) {
    options->analysis.detail = LP_MAX(options->analysis.detail, detail);
}

static void apply_to_recording(enum key key, char *value, struct lp_options *options) {
    switch (key) {
    case SCHEDULER: options->scheduler = scheduler_value(value); break;
    case RATE:
        options->rate = count_value("rate", value, "samples a second", 0, LP_MAX_RATE);
        break;
    case MEMORY_RATE: options->memory_rate = memory_rate_value(value); break;
    case KEEP_LAST: options->keep_last = time_from("keep-last", value, LEAST_KEPT); break;
    case SAVE_ON_STALL:
        options->save_on_stall = time_from("save-on-stall", value, LEAST_SAVED_STALL);
        break;
    case SAVE_ON_SLOW:
        options->save_on_slow = time_from("save-on-slow", value, LEAST_SAVED_STALL);
        break;
    case MAX_SAVES:
        options->max_saves = count_value("max-saves", value, "files", 1, MOST_SAVES);
        break;
    case KEEP_SAVES: options->keep_saves = keeping_value(value); break;
    case COUNT_INSTRUCTIONS: options->count_instructions = true; break;
    default: abort();
    }
}

static void apply(const struct lp_command *command, enum key key, char *value,
                  struct lp_options *options) {
    switch (key) {
    case HELP: print_help(command);
    case OUTPUT:
        if (!value[0]) lp_fail("-o: the name is empty");
        options->output = value;
        break;
    case QUIET: options->quiet = true; break;
    case DURATION: options->duration = time_value("duration", value, false); break;
    case STALL: options->analysis.stall = time_value("stall", value, false); break;
    case LIVE:
        options->live = true;
        options->live_port = value ? port_value("live", value) : 0;
        break;
    case SERVE: set_served_address(options, value); break;
    case TOKEN_FILE: options->token_file = value; break;
    case WAIT_CHILDREN: options->wait_children = true; break;
    case NO_CHILDREN: options->no_children = true; break;
    case LIBRARY: *LP_APPEND(options->libraries) = value; break;
    case NAME:
        if (!value[0]) lp_fail("--name: the name is empty");
        options->name = value;
        break;
    case INJECT: options->inject = true; break;
    case NO_OPEN: options->no_open = true; break;
    case BEGIN: options->begin = time_value("begin", value, true); break;
    case JSON: options->json = true; break;
    case TOP: ask(&options->query, LP_ASK_TOP, value); break;
    case TREE: ask(&options->query, LP_ASK_TREE, NULL); break;
    case CALLERS: ask(&options->query, LP_ASK_CALLERS, value); break;
    case LINES: ask(&options->query, LP_ASK_LINES, value); break;
    case BY: options->query.by = grouping_value(value); break;
    case NATIVE: ask_for_frames(options, LP_NATIVE_FRAMES); break;
    case INTERPRETER: ask_for_frames(options, LP_INTERPRETER_FRAMES); break;
    case RUNS: options->runs = count_value("runs", value, "runs", 1, LP_MOST_RUNS); break;
    case THRESHOLD: options->threshold = percent_value("threshold", value); break;
    case FUNCTION_THRESHOLD:
        options->function_threshold = percent_value("function-threshold", value);
        break;
    case FLAMEGRAPH: options->flamegraph = value; break;
    case FORMAT: options->format = value; break;
    case WEIGHT: options->weight = value; break;
    case BUDGET: options->budget = value; break;
    case WRITE_BUDGET: options->write_budget = value; break;
    case JUNIT: options->junit = value; break;
    case MARKDOWN: options->markdown = value; break;
    case EXACT: options->exact = true; break;
    case FULL_COMMAND: options->full_command = true; break;
    default: apply_to_recording(key, value, options);
    }
}

static _Noreturn void reject(const struct lp_command *command, int key, const char *word) {
    char letter[] = {'-', (char)optopt, '\0'};
    if (key == ':') lp_fail("%s needs a value; see 'luaprof %s --help'", word, command->name);
    lp_fail("%s has no option %s; see 'luaprof %s --help'", command->name,
            optopt && strncmp(word, "--", 2) != 0 ? letter : word, command->name);
}

static void settle_saves(struct lp_options *options) {
    if ((options->max_saves || options->keep_saves) && !lp_wants_saves(options))
        lp_fail("%s the files of --save-on-stall and --save-on-slow; add one, as in "
                "--save-on-stall 100ms",
                options->max_saves ? "--max-saves limits" : "--keep-saves chooses among");
    if (options->duration && options->save_on_stall >= options->duration)
        lp_fail("--save-on-stall: no stall of %s fits into a --duration of %s",
                lp_show_time(options->save_on_stall).text, lp_show_time(options->duration).text);
    if (options->duration && options->save_on_slow >= options->duration)
        lp_fail("--save-on-slow: no request of %s fits into a --duration of %s",
                lp_show_time(options->save_on_slow).text, lp_show_time(options->duration).text);
    if (!options->max_saves) options->max_saves = DEFAULT_SAVES;
    if (!options->keep_saves)
        options->keep_saves = options->serve_host ? LP_KEEP_WORST : LP_KEEP_FIRST;
}

static void settle_serving(struct lp_options *options) {
    if (options->token_file && !options->serve_host)
        lp_fail("--token-file is for --serve; add that");
    if (options->serve_host && !options->keep_last &&
        (!options->duration || options->duration > LONGEST_KEPT_WHOLE))
        options->keep_last = KEPT_WHILE_SERVING;
}

/* The NAME of a recording gets suffixes, so it cannot stand for a stream. */
static void settle_name(struct lp_options *options) {
    struct stat info, null;
    const char *name = options->output;
    if (!name) return;
    bool is_descriptor = lp_path_descriptor(name, STDOUT_FILENO) >= 0;
    if (!is_descriptor && (stat(name, &info) != 0 || !S_ISCHR(info.st_mode))) return;
    if (is_descriptor || stat("/dev/null", &null) != 0 || info.st_rdev != null.st_rdev)
        lp_fail("-o %s: a recording cannot go to a stream; give a NAME for NAME.luaprof and "
                "NAME.json, or /dev/null for no files",
                name);
    if (lp_wants_saves(options) || (options->keep_last && !options->serve_host))
        lp_fail(
            "-o %s leaves no files, but --keep-last, --save-on-stall and --save-on-slow need them",
            name);
    options->discards = true;
    options->output = NULL;
}

void lp_parse_options(const struct lp_command *command, int count, char **arguments,
                      struct lp_options *options) {
    struct option longs[LP_COUNT(entries) + 1] = {{0}}, *next = longs;
    /* The options of `run` end at its command, which has its own. */
    char shorts[2 * LP_COUNT(entries) + 3] = "";
    char *letter = stpcpy(shorts, command->groups & LP_RUN_OPTIONS ? "+:" : ":");
    for (const struct option_row *entry = entries; entry < entries + LP_COUNT(entries); entry++) {
        if (!(entry->groups & command->groups)) continue;
        *next++ = (struct option){entry->name, value_kind(entry), NULL, (int)entry->key};
        if (entry->key < DURATION) *letter++ = (char)entry->key;
        if (entry->key < DURATION && entry->value) *letter++ = ':';
    }
    *options = (struct lp_options){.rate = LP_DEFAULT_RATE,
                                   .memory_rate = LP_DEFAULT_MEMORY_RATE,
                                   .threshold = DEFAULT_THRESHOLD,
                                   .function_threshold = INFINITY};
    for (int i = count - 1; i > 0; i--) /* getopt does not move what follows "--" */
        if (strcmp(arguments[i], "--") == 0) options->workload = arguments + i + 1;
    for (int key; (key = getopt_long(count, arguments, shorts, longs, NULL)) != -1;) {
        if (key == '?' || key == ':') reject(command, key, arguments[optind - 1]);
        apply(command, (enum key)key, optarg, options);
    }
    settle_saves(options);
    settle_serving(options);
    if (command->groups & LP_RECORD_OPTIONS) settle_name(options);
    *LP_APPEND(options->libraries) = NULL;
    options->analysis.libraries = options->libraries.items;
    options->operands = arguments + optind;
}

struct lp_window lp_window_of(const struct lp_options *options) {
    return (struct lp_window){options->begin,
                              options->duration ? options->begin + options->duration : UINT64_MAX};
}
