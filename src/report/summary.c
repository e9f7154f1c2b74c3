/* summary.c: the report for people, on one screen. */
#include <string.h>
#include <sys/wait.h>

#include "src/base/text.h"
#include "src/report/hottest.h"
#include "src/report/owner_outputs.h"
#include "src/report/summary_lines.h"
#include "src/report/summary_zones.h"

#define SCREEN_LINES 23 /* above the next prompt */
#define USUAL_FOOTER 2
#define WARNING_ROWS 4
#define LEAST_COMMAND 20 /* columns */
#define FEW_SAMPLES 10
#define FEW_REQUESTS 20
#define MOST_CAUSES 5
#define SLIGHT 100            /* a row needs one part in this many of its table's time */
#define SHORTEST_WAIT 1000000 /* nanoseconds in all, for a wait to be worth a row */

enum section { FINDINGS, TASKS, FUNCTIONS, LINES, WAITS, THREADS, ZONES, FIGURES, SECTIONS };

/* The rows of each section: all that the first allows, or the first that fits the screen. */
static const size_t allowances[][SECTIONS] = {
    {4, 5, 6, 5, 3, 4, 10, 1}, {4, 4, 5, 4, 2, 2, 9, 1}, {4, 4, 4, 3, 2, 2, 9, 1},
    {4, 3, 3, 3, 1, 1, 8, 1},  {4, 3, 3, 2, 1, 0, 7, 1}, {4, 3, 3, 2, 0, 0, 6, 1},
    {4, 2, 2, 2, 0, 0, 6, 1},  {4, 2, 2, 1, 0, 0, 6, 1}, {4, 2, 2, 0, 0, 0, 6, 1},
    {3, 2, 2, 0, 0, 0, 6, 1},  {3, 2, 2, 0, 0, 0, 6, 0}, {3, 2, 1, 0, 0, 0, 6, 0},
};

struct page {
    struct lp_report *report;
    const struct lp_names *names;
    struct lp_screen screen;
    FILE *out;
    size_t most_lines;
    bool counts_warnings;             /* among the lines that must fit */
    const size_t *rows;               /* by section */
    const struct lp_profile *profile; /* of instructions if they were counted, or of CPU time */
    struct lp_spots functions, lines;
};

static void add_time(struct lp_table *table, uint64_t ns) {
    lp_table_add(table, ns ? lp_show_time(ns).text : "-");
}

static void add_headings(struct lp_table *table, const char *const *headings) {
    while (table->alignment[table->cells.count]) lp_table_add(table, *headings++);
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
static char *short_command(const struct lp_run *run, size_t width) {
    char *line = lp_run_command_line(run);
    if (strlen(line) > width) {
        char *out = line;
        LP_EACH (word, run->command) {
            const char *slash = strpbrk(*word, " =") ? NULL : strrchr(*word, '/');
            out =
                stpcpy(out > line ? stpcpy(out, " ") : out, slash && slash[1] ? slash + 1 : *word);
        }
    }
    char *clean = lp_clean(line, LP_FOR_TERMINAL);
    free(line);
    lp_shorten(clean, width);
    return clean;
}

static char *versions_text(const struct lp_run *run) {
    char *text = NULL;
    size_t shown = 0;
    LP_EACH (runtime, run->runtimes) {
        const struct lp_run_runtime *first = run->runtimes.items;
        while (strcmp(first->version, runtime->version) != 0) first++;
        if (first != runtime || shown == 3) continue;
        text = lp_add_text(text, "%s%s", shown++ ? ", " : " · ", runtime->version);
    }
    return shown ? text : lp_copy(" · no Lua seen");
}

static char *add_completeness(char *text, const struct lp_run *run) {
    if (run->lost)
        return lp_add_text(text, " · %s event%s lost", lp_show_count(run->lost).text,
                           run->lost == 1 ? "" : "s");
    return lp_add_text(text, " · %s",
                       lp_run_misses_lua(run) ? "Lua may be unrecorded"
                       : run->complete        ? "complete"
                                              : "cut off");
}

static void print_heading(const struct page *page) {
    const struct lp_model *model = &page->report->model;
    const struct lp_run *run = &model->run;
    uint64_t resumes = page->report->totals.resumes;
    char *facts = lp_add_text(versions_text(run), " · %s",
                              lp_show_time(model->window.end - model->window.begin).text);
    if (model->window.begin)
        facts = lp_add_text(facts, " from %s", lp_show_time(model->window.begin).text);
    if (resumes)
        facts = lp_add_text(facts, " · %s coroutine resume%s", lp_show_count(resumes).text,
                            resumes == 1 ? "" : "s");
    facts = add_completeness(facts, run);
    if (run->has_status && WIFSIGNALED(run->wait_status))
        facts = lp_add_text(facts, " · ended by signal %d", WTERMSIG(run->wait_status));
    else if (run->has_status && WEXITSTATUS(run->wait_status))
        facts = lp_add_text(facts, " · exit status %d", WEXITSTATUS(run->wait_status));
    char *clean = lp_clean(facts, LP_FOR_TERMINAL);
    size_t width = page->screen.width, taken = lp_text_width(clean);
    bool fits = taken + LEAST_COMMAND <= width;
    char *command = short_command(run, fits ? width - taken : width);
    lp_print_styled(page->out, page->screen, LP_BOLD, command);
    if (fits || lp_text_width(command) + taken <= width) {
        fprintf(page->out, "%s\n", clean);
    } else {
        fputc('\n', page->out);
        lp_print_wrapped(page->out, page->screen, 0, clean + strlen(" · "));
    }
    free(command);
    free(clean);
    free(facts);
}

static struct lp_angle angle_of(const struct page *page, enum lp_grouping by) {
    return (struct lp_angle){page->profile, &page->report->lens, LP_LUA_FRAMES, by,
                             by == LP_BY_LINE};
}

static void rank_costs(struct page *page) {
    const struct lp_run *run = &page->report->model.run;
    bool is_sampled = page->report->functions.samples >= FEW_SAMPLES && run->runtimes.count;
    if (is_sampled || run->counts_instructions)
        page->functions = lp_rank_spots(angle_of(page, LP_BY_FUNCTION));
    if (is_sampled && !run->counts_instructions)
        page->lines = lp_rank_spots(angle_of(page, LP_BY_LINE));
}

static void print_costs(const struct page *page) {
    struct lp_printer printer = {angle_of(page, LP_BY_FUNCTION), page->screen, page->out};
    lp_summarise_spots(&printer, page->functions, page->rows[FUNCTIONS]);
    printer.angle = angle_of(page, LP_BY_LINE);
    lp_summarise_spots(&printer, page->lines, page->rows[LINES]);
    lp_explain_marks(&printer);
    if (page->report->model.run.counts_instructions)
        lp_print_remark(&printer,
                        lp_format("%s in all, counted by a Lua hook, which inflates all times",
                                  lp_show_count(page->profile->total).text));
}

static char *site_label(const struct page *page, const struct lp_task *task) {
    if (!task->suspended_ns || !task->site) return lp_copy("");
    const struct lp_frame *site = lp_frame_of(page->names, task->site);
    char *frame = site->function == task->function && site->line > 0
                      ? lp_format("line %d", site->line)
                      : lp_frame_label(page->names, task->site);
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

/* Not that of a generator's steps, or of a coroutine that lives for the whole run. */
static bool has_telling_latency(const struct lp_task *task) {
    return task->latency && task->latency->count >= FEW_REQUESTS &&
           lp_percentile(task->latency, 99) >= SHORTEST_WAIT;
}

static void add_percentile(struct lp_table *table, const struct lp_task *task, unsigned percent) {
    add_time(table,
             task->latency && task->latency->count > 1 ? lp_percentile(task->latency, percent) : 0);
}

static void print_tasks(const struct page *page) {
    const struct lp_tasks *tasks = &page->report->tasks;
    size_t all = 0;
    bool has_latency = false, has_blocking = false;
    LP_EACH (task, tasks->tasks) {
        if (!says_something(task, tasks->tasks.items) || all++ >= page->rows[TASKS]) continue;
        has_latency |= has_telling_latency(task);
        has_blocking |= task->blocking_ns != 0;
    }
    has_blocking |= !has_latency; /* there is room for an empty column */
    struct lp_table table = {.alignment = !has_latency   ? "prrrp"
                                          : has_blocking ? "prrrrrp"
                                                         : "prrrrp"};
    size_t rows = LP_MIN(all, page->rows[TASKS]);
    if (!rows) return;
    add_title(&table, "COROUTINE", rows, all);
    lp_table_add(&table, "COUNT");
    lp_table_add(&table, "CPU");
    if (has_blocking) lp_table_add(&table, "BLOCKING");
    add_headings(&table, has_latency ? (const char *[]){"MEDIAN", "P99", "SUSPENDED AT"}
                                     : (const char *[]){"MOSTLY SUSPENDED AT"});
    for (const struct lp_task *task = tasks->tasks.items; rows; task++) {
        if (!says_something(task, tasks->tasks.items)) continue;
        lp_table_take(&table, lp_function_label(page->names, task->function));
        lp_table_add(&table, task->count ? lp_show_count(task->count).text : "-");
        add_time(&table, task->cpu_ns);
        if (has_blocking) add_time(&table, task->blocking_ns);
        if (has_latency) add_percentile(&table, task, 50);
        if (has_latency) add_percentile(&table, task, 99);
        lp_table_take(&table, site_label(page, task));
        rows--;
    }
    print_table(page, &table);
}

/* The errors that are no findings. */
static void print_failures(const struct page *page) {
    struct lp_report *report = page->report;
    uint64_t failed = report->totals.failed, read = lp_failures_count(&report->failures);
    char *text = failed > read ? lp_format("%s ended in an error that was not recorded",
                                           lp_show_count(failed - read).text)
                               : lp_endings_text(&report->failures, &report->lens);
    if (text) lp_print_cut(page->out, page->screen, 0, text);
    free(text);
}

/* A table where there is room, and else one line. */
static void print_owners(const struct page *page) {
    const struct lp_owners *owners = &page->report->owners;
    if (page->rows[LINES] > 1)
        lp_summarise_owners(owners, page->rows[TASKS], page->screen, page->out);
    else
        lp_mention_owners(owners, page->screen, page->out);
}

/* An idle loop is no news, and neither is a wait that the findings account for. */
static bool is_news(const struct lp_report *report, const struct lp_wait_total *wait) {
    uint64_t site = lp_site_key(wait->stack, wait->call), told_ns = 0;
    uint64_t length = report->model.window.end - report->model.window.begin;
    if (!wait->stack || wait->tally.total_ns < LP_MAX(SHORTEST_WAIT, length / SLIGHT) ||
        lp_site_is_idle(&report->stalls.sites, site))
        return false;
    LP_EACH (finding, report->findings.list)
        if (finding->kind == LP_FOUND_BLOCKED && finding->key == site)
            told_ns += finding->tally.total_ns;
    return wait->tally.total_ns > told_ns + told_ns / 10;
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
    lp_summarise_findings(page->report, page->rows[FINDINGS], page->screen, page->out);
    lp_summarise_figures(page->report, !page->rows[FIGURES], page->screen, page->out);
    lp_summarise_zones(page->report, page->rows[ZONES], page->screen, page->out);
    print_tasks(page);
    print_failures(page);
    print_owners(page);
    print_costs(page);
    print_waits(page);
    print_threads(page);
}

/* As the screen shows them, where a long one takes two. */
static size_t count_lines(struct page page) {
    char *text = NULL;
    size_t size = 0, lines = 0;
    page.out = lp_must(open_memstream(&text, &size));
    page.screen.colour = false;
    print_sections(&page);
    if (page.counts_warnings) print_warnings(&page);
    fclose(page.out);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;)
        lines += 1 + (lp_text_width(line) > page.screen.width);
    free(text);
    return lines;
}

/* Each cause of slow requests matters more than the figures of the loop and its functions. `rows`
 * is room for a change. */
static void keep_causes_of_slowness(struct page *page, size_t rows[SECTIONS]) {
    const struct lp_findings *findings = &page->report->findings;
    size_t causes = 0;
    bool has_slow = false;
    LP_EACH (finding, findings->list) {
        if (causes == MOST_CAUSES || lp_only_tells_cost(finding)) break;
        has_slow |= finding->kind == LP_FOUND_SLOW;
        causes++;
    }
    if (!has_slow || causes <= page->rows[FINDINGS]) return;
    page->rows = memcpy(rows, allowances[LP_COUNT(allowances) - 1], sizeof allowances[0]);
    rows[FINDINGS] = causes;
    while (count_lines(*page) > page->most_lines && rows[FUNCTIONS]) rows[FUNCTIONS]--;
    while (count_lines(*page) > page->most_lines && rows[FINDINGS] > 1) rows[FINDINGS]--;
}

/* Warnings take room from the tables, unless even the least of those would not make enough. */
static void choose_rows(struct page *page) {
    page->rows = allowances[LP_COUNT(allowances) - 1];
    page->counts_warnings = true;
    page->counts_warnings = count_lines(*page) <= page->most_lines;
    page->rows = allowances[0];
    for (size_t i = 1; i < LP_COUNT(allowances) && count_lines(*page) > page->most_lines; i++)
        page->rows = allowances[i];
}

void lp_report_write_summary(struct lp_report *report, struct lp_screen screen, size_t footer_lines,
                             FILE *out) {
    struct lp_profile counted = lp_profile_of_instructions(&report->functions);
    struct page page = {report, &report->model.names, screen, out,
                        .profile = report->model.run.counts_instructions ? &counted
                                                                         : &report->cpu.profile};
    page.most_lines = SCREEN_LINES - LP_MIN(LP_MAX(footer_lines, USUAL_FOOTER), SCREEN_LINES);
    rank_costs(&page);
    choose_rows(&page);
    size_t rows[SECTIONS];
    keep_causes_of_slowness(&page, rows);
    print_sections(&page);
    print_warnings(&page);
    if (count_lines(page) < page.most_lines) fputc('\n', out); /* before what the command adds */
    free(page.functions.items);
    free(page.lines.items);
    lp_profile_free(&counted);
}
