/* heap.c: luaprof heap. */
#include <string.h>
#include <time.h>

#include "cli/attach/access.h"
#include "cli/inspect/demands.h"
#include "cli/inspect/heaps.h"
#include "cli/inspect/inspect.h"
#include "cli/io/message.h"
#include "cli/io/progress.h"
#include "cli/options/options.h"
#include "src/base/json.h"
#include "src/base/text.h"
#include "src/heap/holders.h"
#include "src/wire/stamp.h"

#define SHOWN_ROWS 20
#define TOLERATED_SHARE 10          /* this part of a heap may be unread without a warning, */
#define TOLERATED_BYTES (256 << 10) /* and so may LuaJIT's buffers for its compiler */
#define WAIT_STEP (100 * LP_MS)

struct heap_look {
    struct lp_inspection inspection;
    struct lp_task_status status;
    struct lp_heaps heaps;
    struct lp_heap_tree tree;
    uint64_t began;
};

/* bytes + external = reachable + garbage + unread */
struct heap_account {
    uint64_t bytes, external, reachable, garbage, unread;
};

struct heap_answer {
    const struct heap_look *look;
    struct heap_account account;
    struct lp_holders holders;
    uint64_t duration; /* between the looks; 0 for one look */
    int64_t grown;     /* of what is reachable */
    LP_ARRAY(char *) warnings;
};

/* A look takes more memory than the heap does. If there is too little, the program must not be the
 * one that the kernel ends. */
static void yield_to_the_program(void) {
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (!score) return;
    fputs("1000", score);
    fclose(score);
}

static void take_look(struct heap_look *look, pid_t pid) {
    struct lp_inspection *inspection = &look->inspection;
    lp_progress_begin();
    int error = lp_inspection_open(inspection, pid);
    if (error) lp_fail("cannot read process %d: %s", pid, lp_access_problem(pid, error));
    lp_task_status(pid, inspection->reader, &look->status);
    look->began = lp_monotonic();
    lp_heaps_read(&look->heaps, inspection);
    lp_heap_tree_make(&look->tree, &look->heaps.walk.graph, &inspection->pages.memory, lp_progress);
    lp_progress_show(NULL);
    lp_demand_states(inspection, &look->status);
    if (look->heaps.unknown == inspection->mains.count)
        lp_fail("process %d (%s) has %s, but its objects cannot be read: their structures differ "
                "too much from the stock ones",
                pid, look->status.name,
                inspection->runtimes.items[inspection->mains.items[0].runtime].version);
}

static void wait_for_second_look(const struct heap_look *first, uint64_t duration) {
    for (uint64_t passed; (passed = lp_monotonic() - first->began) < duration;) {
        lp_progress("waiting to look again", (double)passed / (double)duration);
        nanosleep(&(struct timespec){0, (long)LP_MIN(duration - passed, WAIT_STEP)}, NULL);
        lp_demand_states(&first->inspection, &first->status);
    }
    lp_progress_show(NULL);
}

/* Lua's own count is from the start of a look. A busy program may have more by its end. */
static struct heap_account account_of(const struct lp_heap_totals *totals) {
    uint64_t whole = LP_MAX(totals->counted + totals->external, totals->reachable);
    uint64_t garbage = LP_MIN(totals->garbage, whole - totals->reachable);
    return (struct heap_account){whole - totals->external, totals->external, totals->reachable,
                                 garbage, whole - totals->reachable - garbage};
}

static struct lp_figure show_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    struct lp_figure figure;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < LP_COUNT(units); unit++) value /= 1024;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", unit && value < 99.95, value, units[unit]);
    return figure;
}

static char *growth_text(int64_t grown) {
    if (!grown) return lp_copy("0");
    return lp_format("%c%s", grown < 0 ? '-' : '+', show_bytes((uint64_t)llabs(grown)).text);
}

static void warn(struct heap_answer *answer, const struct heap_look *look, const char *when) {
    const struct lp_heap_totals *totals = &look->heaps.walk.totals;
    struct heap_account account = account_of(totals);
    bool lacks_much = account.unread > LP_MAX(account.bytes / TOLERATED_SHARE, TOLERATED_BYTES);
    if (look->heaps.unknown)
        *LP_APPEND(answer->warnings) = lp_format(
            "%zu of the Lua states could not be read%s, and are left out of every figure.",
            look->heaps.unknown, when);
    if (look->heaps.uncounted)
        *LP_APPEND(answer->warnings) = lp_format(
            "Lua's own count of its heap was not found%s, so the total is only what was read.",
            when);
    if (lacks_much)
        *LP_APPEND(answer->warnings) = lp_format(
            "%s of the heap could not be read%s. %s Stop the program meanwhile with SIGSTOP to "
            "read "
            "it all; if that does not help, this Lua's structures differ from the stock ones.",
            show_bytes(account.unread).text, when,
            totals->torn || totals->gone
                ? "Holders may be missing, or larger than shown."
                : "Every reference was followed, so it is most likely garbage that Lua freed "
                  "meanwhile.");
}

static void add_holder_json(cJSON *list, const struct lp_holder *holder) {
    cJSON *item = lp_json_add(list, NULL, cJSON_CreateObject());
    lp_json_text(item, "path", holder->path);
    lp_json_integer(item, "bytes", holder->bytes);
    lp_json_integer(item, "count", holder->count);
    lp_json_add(item, "grown_bytes", cJSON_CreateNumber((double)holder->grown));
    if (holder->mostly) lp_json_text(item, "mostly", holder->mostly);
    if (holder->also) lp_json_text(item, "also", holder->also);
}

static void print_json(const struct heap_answer *answer) {
    const struct heap_look *look = answer->look;
    const struct lp_heap_totals *totals = &look->heaps.walk.totals;
    cJSON *root = lp_must(cJSON_CreateObject());
    lp_json_integer(root, "pid", (uint64_t)look->inspection.pid);
    lp_json_text(root, "name", look->status.name);
    lp_json_integer(root, "states", look->inspection.mains.count);
    lp_json_integer(root, "bytes", answer->account.bytes);
    lp_json_integer(root, "external_bytes", answer->account.external);
    lp_json_integer(root, "reachable_bytes", answer->account.reachable);
    lp_json_integer(root, "garbage_bytes", answer->account.garbage);
    lp_json_integer(root, "unread_bytes", answer->account.unread);
    lp_json_integer(root, "objects", totals->objects);
    lp_json_integer(root, "unread_objects", totals->torn + totals->gone);
    lp_json_integer(root, "duration_ns", answer->duration);
    lp_json_add(root, "grown_bytes", cJSON_CreateNumber((double)answer->grown));
    cJSON *list = lp_json_add(root, "warnings", cJSON_CreateArray());
    LP_EACH (warning, answer->warnings) lp_json_text(list, NULL, *warning);
    list = lp_json_add(root, "holders", cJSON_CreateArray());
    LP_EACH (holder, answer->holders.rows) add_holder_json(list, holder);
    lp_json_write_line(stdout, root);
}

/* Frees the text. */
static void print_line(const char *style, char *text) {
    lp_print_styled(stdout, lp_screen_of(stdout), style, text);
    putchar('\n');
    free(text);
}

static void print_heading(const struct heap_answer *answer) {
    const struct lp_inspection *inspection = &answer->look->inspection;
    const struct lp_heap_totals *totals = &answer->look->heaps.walk.totals;
    const struct heap_account *account = &answer->account;
    size_t states = inspection->mains.count;
    print_line(LP_BOLD,
               lp_format("Process %d (%s): %s in %s Lua state%s, %s", inspection->pid,
                         answer->look->status.name, show_bytes(account->bytes).text,
                         lp_show_count(states).text, states == 1 ? "" : "s",
                         inspection->runtimes.items[inspection->mains.items[0].runtime].version));
    if (account->external)
        printf("Another %s is in long strings, which this Lua does not count.\n",
               show_bytes(account->external).text);
    printf("%s reachable in %s objects, %s garbage, %s not read",
           show_bytes(account->reachable).text, lp_show_count(totals->objects).text,
           show_bytes(account->garbage).text, show_bytes(account->unread).text);
    if (totals->torn + totals->gone)
        printf("; %s changed while being read", lp_show_count(totals->torn + totals->gone).text);
    putchar('\n');
    if (answer->duration)
        printf("What is reachable %s by %s in %s.\n", answer->grown < 0 ? "shrank" : "grew",
               show_bytes((uint64_t)llabs(answer->grown)).text,
               lp_show_time(answer->duration).text);
}

static void add_figures(struct lp_table *table, const struct heap_answer *answer,
                        const struct lp_holder *holder) {
    if (answer->duration) lp_table_take(table, growth_text(holder->grown));
    lp_table_add(table, show_bytes(holder->bytes).text);
    lp_table_take(table, lp_format("%.0f%%", 100.0 * (double)holder->bytes /
                                                 (double)LP_MAX(answer->account.reachable, 1)));
    lp_table_add(table, holder->count ? lp_show_count(holder->count).text : "");
}

static void add_note(struct lp_table *table, const char *words, const char *path) {
    if (!path) return;
    for (size_t i = 1; i < strlen(table->alignment); i++) lp_table_add(table, "");
    lp_table_take(table, lp_format("  %s %s", words, path));
}

/* A path is never shortened: its end is what tells most. */
static void print_holders(const struct heap_answer *answer) {
    static const char *const headings[] = {"Growth", "Size", "Share", "Count", "Held by"};
    struct lp_table table = {answer->duration ? "rrrrl" : "rrrl"};
    struct lp_holder others = answer->holders.others;
    for (size_t i = !answer->duration; i < LP_COUNT(headings); i++)
        lp_table_add(&table, headings[i]);
    LP_EACH (holder, answer->holders.rows) {
        if (holder >= answer->holders.rows.items + SHOWN_ROWS) {
            others.bytes += holder->bytes;
            others.grown += holder->grown;
            continue;
        }
        add_figures(&table, answer, holder);
        lp_table_add(&table, holder->path);
        add_note(&table, "mostly", holder->mostly);
        add_note(&table, "also held by", holder->also);
    }
    if (others.bytes || others.grown) {
        add_figures(&table, answer, &others);
        lp_table_add(&table, "(all others)");
    }
    lp_table_print(&table, (struct lp_screen){SIZE_MAX, lp_screen_of(stdout).colour}, stdout);
}

static void print_text(const struct heap_answer *answer) {
    print_heading(answer);
    putchar('\n');
    print_holders(answer);
    fflush(stdout);
    LP_EACH (warning, answer->warnings) lp_complain("%s", *warning);
}

/* `first` is NULL if there was only one look. */
static void answer_with(struct heap_look *last, const struct heap_look *first, bool as_json) {
    struct heap_answer answer = {last, account_of(&last->heaps.walk.totals)};
    lp_holders_find(&answer.holders, &last->tree, first ? &first->tree : NULL,
                    &last->inspection.pages.memory);
    lp_progress_show(NULL);
    if (first) {
        answer.duration = last->began - first->began;
        answer.grown = (int64_t)(answer.account.reachable - first->heaps.walk.totals.reachable);
        warn(&answer, first, " at the first look");
    }
    warn(&answer, last, first ? " at the second look" : "");
    (as_json ? print_json : print_text)(&answer);
    lp_finish_output();
    LP_EACH (warning, answer.warnings) free(*warning);
    free(answer.warnings.items);
    lp_holders_free(&answer.holders);
}

static int run(const struct lp_options *options) {
    struct heap_look looks[2] = {0};
    if (!options->operands[0] || options->operands[1])
        lp_fail("heap takes the id of one process; see 'luaprof heap --help'");
    pid_t pid = lp_parse_pid(options->operands[0]);
    yield_to_the_program();
    take_look(&looks[0], pid);
    if (options->duration) {
        lp_pages_release(&looks[0].inspection.pages);
        wait_for_second_look(&looks[0], options->duration);
        take_look(&looks[1], pid);
        answer_with(&looks[1], &looks[0], options->json);
    } else {
        answer_with(&looks[0], NULL, options->json);
    }
    for (size_t i = 0; i < LP_COUNT(looks); i++) {
        lp_heap_tree_free(&looks[i].tree);
        lp_inspection_free(&looks[i].inspection);
    }
    return 0;
}

const struct lp_command lp_heap_command = {
    "heap",
    "PID",
    "show who holds the memory of a running program",
    "Shows who holds the Lua heap of process PID: the paths from globals, modules, the registry, "
    "upvalues and stacks, by the bytes that each alone keeps alive. The entries of a collection "
    "share one row. It only reads the process's memory: nothing is loaded and nothing is stopped.",
    LP_HEAP_OPTIONS,
    run};
