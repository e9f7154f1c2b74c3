/* summary.c: the report for people, on one screen. */
#include <string.h>
#include <sys/wait.h>

#include "src/base/text.h"
#include "src/report/summary_marks.h"

#define SCREEN_LINES 21 /* `run` adds three of its own */
#define FINDING_FRAMES 4
#define FINDING_INDENT 9
#define WARNING_ROWS 4
#define COMMAND_WIDTH 40
#define FEW_SAMPLES 10
#define SLIGHT 100            /* a row needs one part in this many of its table's time */
#define SHORTEST_WAIT 1000000 /* nanoseconds in all, for a wait to be worth a row */

enum section { FINDINGS, TASKS, FUNCTIONS, WAITS, THREADS, ZONES, SECTIONS };

/* The rows of each section: all that the first allows, or the first that fits the screen. */
static const size_t allowances[][SECTIONS] = {
    {4, 5, 6, 3, 4, 10}, {4, 4, 5, 2, 2, 9}, {4, 3, 4, 1, 1, 8}, {4, 3, 4, 0, 1, 7},
    {4, 3, 3, 0, 1, 7},  {4, 3, 3, 0, 0, 6}, {4, 2, 2, 0, 0, 6},
};

struct page {
    struct lp_report *report;
    const struct lp_names *names;
    struct lp_screen screen;
    FILE *out;
    const size_t *rows; /* by section */
};

static void add_time(struct lp_table *table, uint64_t ns) {
    lp_table_add(table, ns ? lp_show_time(ns).text : "-");
}

static void add_headings(struct lp_table *table, const char *const *headings) {
    while (table->alignment[table->cells.count]) lp_table_add(table, *headings++);
}

static void print_note(const struct page *page, const char *note) {
    lp_print_styled(page->out, page->screen, LP_FAINT, note);
    fputc('\n', page->out);
}

static void print_table(const struct page *page, struct lp_table *table) {
    fputc('\n', page->out);
    lp_table_print(table, page->screen, page->out);
}

/* The first heading of a table that may have been cut. */
static void add_title(struct lp_table *table, const char *title, size_t shown, size_t all) {
    lp_table_take(table, shown < all
                             ? lp_format("%s (%zu of %s)", title, shown, lp_show_count(all).text)
                             : lp_copy(title));
}

/* Folders say least about a command, so they go first when it is too long. */
static char *short_command(const struct lp_run *run) {
    char *line = lp_run_command_line(run);
    if (strlen(line) > COMMAND_WIDTH) {
        char *out = line;
        LP_EACH (word, run->command) {
            const char *slash = strpbrk(*word, " =") ? NULL : strrchr(*word, '/');
            out =
                stpcpy(out > line ? stpcpy(out, " ") : out, slash && slash[1] ? slash + 1 : *word);
        }
    }
    char *clean = lp_clean(line, LP_FOR_TERMINAL);
    free(line);
    lp_shorten(clean, COMMAND_WIDTH);
    return clean;
}

static void print_versions(const struct page *page) {
    const struct lp_run *run = &page->report->model.run;
    size_t shown = 0;
    LP_EACH (runtime, run->runtimes) {
        const struct lp_run_runtime *first = run->runtimes.items;
        while (strcmp(first->version, runtime->version) != 0) first++;
        if (first != runtime || shown == 3) continue;
        fputs(shown++ ? ", " : " · ", page->out);
        lp_print_styled(page->out, page->screen, NULL, runtime->version);
    }
    if (!shown) fputs(" · no Lua seen", page->out);
}

static void print_heading(const struct page *page) {
    const struct lp_model *model = &page->report->model;
    const struct lp_run *run = &model->run;
    uint64_t resumes = page->report->totals.resumes;
    char *command = short_command(run);
    lp_print_styled(page->out, page->screen, LP_BOLD, command);
    free(command);
    print_versions(page);
    fprintf(page->out, " · %s", lp_show_time(model->window.end - model->window.begin).text);
    if (model->window.begin) fprintf(page->out, " from %s", lp_show_time(model->window.begin).text);
    fprintf(page->out, " · %s resume%s, ", lp_show_count(resumes).text, resumes == 1 ? "" : "s");
    if (run->lost)
        fprintf(page->out, "%s events lost", lp_show_count(run->lost).text);
    else
        fputs(run->blind_spot ? "some Lua unrecorded" : "none lost", page->out);
    if (run->has_status && WIFSIGNALED(run->wait_status))
        fprintf(page->out, " · ended by signal %d", WTERMSIG(run->wait_status));
    else if (run->has_status && WEXITSTATUS(run->wait_status))
        fprintf(page->out, " · exit status %d", WEXITSTATUS(run->wait_status));
    fputc('\n', page->out);
}

static char *finding_figures(const struct lp_finding *finding) {
    struct lp_figure count = lp_show_count(finding->tally.count);
    if (finding->kind == LP_FOUND_LEAK && finding->per_second < 10)
        return lp_format("%s never woke, +%.2g/s", count.text, finding->per_second);
    if (finding->kind == LP_FOUND_LEAK)
        return lp_format("%s never woke, +%s/s", count.text,
                         lp_show_count((uint64_t)finding->per_second).text);
    if (finding->tally.count == 1)
        return lp_format("once, %s", lp_show_time(finding->tally.total_ns).text);
    return lp_format("%s times, %s, worst %s", count.text,
                     lp_show_time(finding->tally.total_ns).text,
                     lp_show_time(finding->tally.max_ns).text);
}

static char *finding_cause(const struct page *page, const struct lp_finding *finding) {
    if (finding->kind == LP_FOUND_BLOCKED)
        return lp_short_call_label(finding->call, finding->target);
    if (finding->kind == LP_FOUND_LEAK) return lp_copy("unconfirmed: they may await the collector");
    if (lp_lead_frame(&page->report->lens, finding->stack) == finding->stack)
        return lp_copy("computed without yielding");
    uint32_t innermost = lp_frame_of(page->names, finding->stack)->function;
    return lp_format("computed without yielding, in %s", lp_function_name(page->names, innermost));
}

static char *finding_place(const struct page *page, const struct lp_finding *finding) {
    struct lp_lens *lens = &page->report->lens;
    bool estimated = finding->estimated && lp_lead_frame(lens, finding->stack) == finding->stack;
    char *stack = lp_stack_label(page->names, lens, finding->stack, FINDING_FRAMES);
    char *place =
        lp_format("%s%s", stack[0] ? stack : "(no Lua stack)", estimated ? " (estimated)" : "");
    free(stack);
    return place;
}

/* A confirmed leak needs no word of its cause, so it takes one line if that fits. */
static void print_finding(const struct page *page, const struct lp_finding *finding) {
    static const char *const labels[] = {"BLOCKED  ", "HOG      ", "LEAK     "};
    char *figures = finding_figures(finding), *place = finding_place(page, finding);
    char *cause = finding->confirmed ? lp_copy(place) : finding_cause(page, finding);
    char *line = lp_format("%-28s   %s", figures, cause);
    bool is_brief = finding->confirmed && FINDING_INDENT + strlen(line) <= page->screen.width;
    lp_print_styled(page->out, page->screen, finding->kind == LP_FOUND_LEAK ? LP_YELLOW : LP_RED,
                    labels[finding->kind]);
    lp_print_cut(page->out, page->screen, FINDING_INDENT,
                 finding->confirmed && !is_brief ? figures : line);
    if (!is_brief) {
        fprintf(page->out, "%*s", FINDING_INDENT, "");
        lp_print_cut(page->out, page->screen, FINDING_INDENT, place);
    }
    free(line);
    free(cause);
    free(place);
    free(figures);
}

static void print_findings(const struct page *page) {
    const struct lp_report *report = page->report;
    size_t all = report->findings.list.count, rows = LP_MIN(all, page->rows[FINDINGS]);
    char note[80];
    if (!rows && !report->totals.coroutines) return;
    fputc('\n', page->out);
    for (size_t i = 0; i < rows; i++) print_finding(page, &report->findings.list.items[i]);
    snprintf(note, sizeof note, "and %s more, which `luaprof report --json` lists",
             lp_show_count(all - rows).text);
    if (rows < all) print_note(page, note);
    if (!rows)
        fprintf(page->out, "Found no stall over %s, and no leak.\n",
                lp_show_time(report->stalls.threshold).text);
}

static bool says_little(const struct lp_function *function) {
    return function->origin == LP_FROM_NOWHERE ||
           (function->origin == LP_FROM_C && !function->name);
}

static void print_functions(const struct page *page) {
    const struct lp_functions *functions = &page->report->functions;
    struct lp_table table = {.alignment = "lrrr"};
    bool marked = false;
    size_t rows = 0;
    if (functions->samples < FEW_SAMPLES || !page->report->model.run.runtimes.count) return;
    add_headings(&table, (const char *[]){"FUNCTION", "SELF CPU", "SHARE", "WITH CALLEES"});
    LP_EACH (total, functions->functions) {
        double share = 100.0 * (double)total->self_ns / (double)functions->cpu_ns;
        bool estimated = total->estimated_ns > total->self_ns / 2;
        if (rows++ == page->rows[FUNCTIONS] || (rows > 1 && share < 2)) break;
        if (share < 5 && says_little(lp_function_of(page->names, total->function))) continue;
        lp_table_take(&table, lp_function_row_label(page->names, total->function));
        lp_table_take(&table,
                      lp_format("%s%s", estimated ? "~" : "", lp_show_time(total->self_ns).text));
        lp_table_take(&table, lp_format("%.0f%%", share));
        add_time(&table, total->total_ns);
        marked |= estimated;
    }
    print_table(page, &table);
    if (marked) print_note(page, "~ estimated: some of it may belong to the caller");
}

static void print_instructions(const struct page *page) {
    const struct lp_functions *functions = &page->report->functions;
    struct lp_table table = {.alignment = "lrrr"};
    char note[120];
    size_t rows = 0;
    add_headings(&table, (const char *[]){"FUNCTION", "INSTRUCTIONS", "SHARE", "WITH CALLEES"});
    LP_EACH (total, functions->functions) {
        if (rows++ == page->rows[FUNCTIONS] || !total->self_instructions) break;
        lp_table_take(&table, lp_function_row_label(page->names, total->function));
        lp_table_add(&table, lp_show_count(total->self_instructions).text);
        lp_table_take(&table, lp_format("%.0f%%", 100.0 * (double)total->self_instructions /
                                                      (double)functions->instructions));
        lp_table_add(&table, lp_show_count(total->total_instructions).text);
    }
    print_table(page, &table);
    snprintf(note, sizeof note, "%s in all, counted by a Lua hook, which inflates all times",
             lp_show_count(functions->instructions).text);
    print_note(page, note);
}

static char *site_label(const struct page *page, const struct lp_task *task) {
    if (!task->suspended_ns || !task->site) return lp_copy("");
    char *frame = lp_frame_label(page->names, task->site);
    char *label =
        lp_format("%s (%.0f%%)", frame, 100.0 * (double)task->site_ns / (double)task->suspended_ns);
    free(frame);
    return label;
}

/* One that has hardly run, and was never suspended, only wraps the others. */
static bool says_something(const struct lp_task *task, const struct lp_task *busiest) {
    return task->site_ns ||
           (task->cpu_ns + task->blocking_ns) * SLIGHT >= busiest->cpu_ns + busiest->blocking_ns;
}

static void print_tasks(const struct page *page) {
    const struct lp_tasks *tasks = &page->report->tasks;
    struct lp_table table = {.alignment = "lrrrl"};
    size_t all = 0;
    LP_EACH (task, tasks->tasks) all += says_something(task, tasks->tasks.items);
    size_t rows = LP_MIN(all, page->rows[TASKS]);
    if (!rows) return;
    add_title(&table, "COROUTINE", rows, all);
    add_headings(&table, (const char *[]){"COUNT", "CPU", "BLOCKING", "MOSTLY SUSPENDED AT"});
    for (const struct lp_task *task = tasks->tasks.items; rows; task++) {
        if (!says_something(task, tasks->tasks.items)) continue;
        lp_table_take(&table, lp_function_label(page->names, task->function));
        lp_table_add(&table, task->count ? lp_show_count(task->count).text : "-");
        add_time(&table, task->cpu_ns);
        add_time(&table, task->blocking_ns);
        lp_table_take(&table, site_label(page, task));
        rows--;
    }
    print_table(page, &table);
}

static void print_failures(const struct page *page) {
    const struct lp_totals *totals = &page->report->totals;
    const struct lp_group_total *worst = totals->groups.items;
    if (!totals->failed) return;
    LP_EACH (group, totals->groups)
        if (group->failed > worst->failed) worst = group;
    char *body = lp_function_label(page->names, worst->body);
    char *text = lp_format("%s ended in an error, %s %s", lp_show_count(totals->failed).text,
                           worst->failed == totals->failed ? "in" : "most of them in", body);
    lp_print_wrapped(page->out, page->screen, 0, text);
    free(text);
    free(body);
}

/* An idle loop is no news, and neither is a wait that is among the findings. */
static bool is_news(const struct lp_report *report, const struct lp_wait_total *wait) {
    uint64_t site = lp_site_of(&(struct lp_wait){wait->call, .stack = wait->stack});
    uint64_t length = report->model.window.end - report->model.window.begin;
    if (!wait->stack || wait->tally.total_ns < LP_MAX(SHORTEST_WAIT, length / SLIGHT) ||
        lp_map_get(&report->stalls.loops.sites, site))
        return false;
    return !lp_findings_have(&report->stalls.found, &(struct lp_finding){LP_FOUND_BLOCKED, site});
}

static void print_waits(const struct page *page) {
    struct lp_table table = {.alignment = "lrrl"};
    size_t rows = 0;
    LP_EACH (wait, page->report->totals.waits) {
        if (rows == page->rows[WAITS]) break;
        if (!is_news(page->report, wait)) continue;
        if (!rows)
            add_headings(&table, (const char *[]){"WAITED IN", "COUNT", "TOTAL", "CALLED FROM"});
        lp_table_take(&table, lp_short_call_label(wait->call, wait->target));
        lp_table_add(&table, lp_show_count(wait->tally.count).text);
        add_time(&table, wait->tally.total_ns);
        lp_table_take(&table, lp_stack_label(page->names, &page->report->lens, wait->stack, 2));
        rows++;
    }
    if (rows) print_table(page, &table);
}

/* Threads of one name share a row. */
struct thread_row {
    const struct lp_thread_total *first;
    uint64_t count, state_ns[LP_STATE_COUNT];
};

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct thread_row *)a)->first->name,
                  ((const struct thread_row *)b)->first->name);
}

static int by_cpu(const void *a, const void *b) {
    return LP_DESCENDING(((const struct thread_row *)a)->state_ns[LP_ON_CPU],
                         ((const struct thread_row *)b)->state_ns[LP_ON_CPU]);
}

struct thread_rows {
    struct thread_row *items;
    size_t count, capacity;
};

static bool runs_lua(const struct lp_run *run, int32_t pid) {
    LP_EACH (runtime, run->runtimes)
        if (runtime->pid == pid) return true;
    return !run->runtimes.count;
}

/* Leaves out idle threads, and the shells and other helpers that hardly ran. */
static void drop_bystanders(struct thread_rows *rows, const struct lp_run *run) {
    size_t kept = 0;
    LP_EACH (row, *rows) {
        uint64_t busiest = rows->items[0].state_ns[LP_ON_CPU], cpu = row->state_ns[LP_ON_CPU];
        if (cpu * 4 >= busiest ||
            ((cpu + row->state_ns[LP_IO]) * SLIGHT >= busiest && runs_lua(run, row->first->pid)))
            rows->items[kept++] = *row;
    }
    rows->count = kept;
}

/* The busiest first. */
static struct thread_rows group_threads(const struct lp_totals *totals) {
    struct thread_rows rows = {0};
    size_t kept = 0;
    LP_EACH (thread, totals->threads) LP_APPEND(rows)->first = thread;
    LP_SORT(rows, by_name);
    LP_EACH (row, rows) {
        const struct lp_thread_total *thread = row->first;
        if (!kept || by_name(row, &rows.items[kept - 1])) rows.items[kept++].first = thread;
        rows.items[kept - 1].count++;
        for (int i = 0; i < LP_STATE_COUNT; i++)
            rows.items[kept - 1].state_ns[i] += thread->state_ns[i];
    }
    rows.count = kept;
    LP_SORT(rows, by_cpu);
    return rows;
}

static void print_threads(const struct page *page) {
    static const enum lp_state columns[] = {LP_ON_CPU, LP_WAITING, LP_IO,
                                            LP_FUTEX,  LP_BLOCKED, LP_RUNNABLE};
    if (!page->rows[THREADS]) return;
    struct thread_rows rows = group_threads(&page->report->totals);
    struct lp_table table = {.alignment = "lrrrrrrr"};
    drop_bystanders(&rows, &page->report->model.run);
    size_t all = rows.count;
    rows.count = LP_MIN(all, page->rows[THREADS]);
    add_title(&table, "THREAD", rows.count, all);
    add_headings(&table,
                 (const char *[]){"COUNT", "CPU", "WAITING", "I/O", "LOCKS", "OTHER", "PREEMPTED"});
    LP_EACH (row, rows) {
        lp_table_add(&table, row->first->name[0] ? row->first->name : "(unnamed)");
        lp_table_add(&table, lp_show_count(row->count).text);
        for (size_t i = 0; i < LP_COUNT(columns); i++) add_time(&table, row->state_ns[columns[i]]);
    }
    print_table(page, &table);
    free(rows.items);
}

static void print_warnings(const struct page *page) {
    const struct lp_run *run = &page->report->model.run;
    if (run->warnings.count) fputc('\n', page->out);
    for (size_t i = 0; i < run->warnings.count && i <= WARNING_ROWS; i++) {
        bool is_rest = i == WARNING_ROWS && run->warnings.count > WARNING_ROWS + 1;
        lp_print_styled(page->out, page->screen, LP_YELLOW, "warning: ");
        lp_print_wrapped(page->out, page->screen, strlen("warning: "),
                         is_rest ? "There are more; `luaprof report --json` lists them all."
                                 : run->warnings.items[i]);
    }
}

static void print_sections(const struct page *page) {
    print_heading(page);
    print_findings(page);
    lp_summarise_marks(page->report, page->rows[ZONES], page->screen, page->out);
    print_tasks(page);
    print_failures(page);
    if (page->report->model.run.counts_instructions)
        print_instructions(page);
    else
        print_functions(page);
    print_waits(page);
    print_threads(page);
}

static size_t count_lines(struct page page) {
    char *text = NULL;
    size_t size = 0, lines = 0;
    page.out = lp_must(open_memstream(&text, &size));
    print_sections(&page);
    fclose(page.out);
    for (size_t i = 0; i < size; i++) lines += text[i] == '\n';
    free(text);
    return lines;
}

/* Warnings are rare, and take no room from the rest. */
void lp_report_write_summary(struct lp_report *report, struct lp_screen screen, FILE *out) {
    struct page page = {report, &report->model.names, screen, out, allowances[0]};
    for (size_t i = 1; i < LP_COUNT(allowances) && count_lines(page) > SCREEN_LINES; i++)
        page.rows = allowances[i];
    print_sections(&page);
    print_warnings(&page);
}
