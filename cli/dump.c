/* dump.c: luaprof dump. */
#include <string.h>

#include "cli/attach/access.h"
#include "cli/inspect/demands.h"
#include "cli/inspect/family.h"
#include "cli/inspect/unreachable.h"
#include "cli/io/message.h"
#include "cli/io/progress.h"
#include "cli/options/options.h"
#include "cli/process/procfs.h"
#include "src/base/text.h"
#include "src/report/lens.h"

#define MAX_NAMED_THREADS 4
#define MAX_NAME_WIDTH 32

struct dump {
    struct lp_inspection inspection;
    struct lp_names names;
    struct lp_groups groups, unreachable;
    struct lp_task_status status;
    LP_ARRAY(const char *) warnings;
};

static void add_group_json(const struct dump *dump, const struct lp_group *group, cJSON *list) {
    cJSON *item = lp_json_add(list, NULL, cJSON_CreateObject());
    lp_json_text(item, "state", lp_states[group->state].name);
    lp_json_integer(item, "count", group->count);
    lp_json_add(item, "stack", lp_stack_json(&dump->names, group->stack));
    lp_json_add(item, "main", cJSON_CreateBool(group->is_main));
    lp_json_add(item, "started", cJSON_CreateBool(group->started));
    lp_json_add(item, "estimated", cJSON_CreateBool(group->estimated));
    if (group->wait && group->wait->call) {
        lp_json_text(item, "call", lp_calls[group->wait->call].name);
        lp_json_text(item, "target", group->wait->target);
    }
    cJSON *names = lp_json_add(item, "fibers", cJSON_CreateArray());
    for (size_t i = 0; i < LP_GROUP_NAMES && group->names[i]; i++)
        lp_json_text(names, NULL, lp_text_of(&dump->names, group->names[i]));
    cJSON *threads = lp_json_add(item, "threads", cJSON_CreateArray());
    LP_EACH (thread, group->threads) {
        cJSON *entry = lp_json_add(threads, NULL, cJSON_CreateObject());
        lp_json_integer(entry, "tid", (uint64_t)thread->tid);
        lp_json_text(entry, "name", thread->name);
    }
}

static cJSON *json_of(const struct dump *dump) {
    cJSON *root = lp_must(cJSON_CreateObject());
    lp_json_integer(root, "pid", (uint64_t)dump->inspection.pid);
    lp_json_text(root, "name", dump->status.name);
    lp_json_add(root, "stopped", cJSON_CreateBool(lp_task_is_stopped(&dump->status)));
    cJSON *list = lp_json_add(root, "runtimes", cJSON_CreateArray());
    LP_EACH (runtime, dump->inspection.runtimes) {
        cJSON *item = lp_json_add(list, NULL, cJSON_CreateObject());
        lp_json_text(item, "version", runtime->version);
        lp_json_text(item, "file", runtime->file);
    }
    lp_json_integer(root, "states", dump->inspection.mains.count);
    list = lp_json_add(root, "warnings", cJSON_CreateArray());
    LP_EACH (warning, dump->warnings) lp_json_text(list, NULL, *warning);
    list = lp_json_add(root, "coroutines", cJSON_CreateArray());
    LP_EACH (group, dump->groups.all) add_group_json(dump, group, list);
    list = lp_json_add(root, "unreachable", cJSON_CreateArray());
    LP_EACH (group, dump->unreachable.all) add_group_json(dump, group, list);
    return root;
}

/* Prints text that may come from the program. Returns its width. */
static int put(const char *style, const char *format, ...) LP_PRINTF(2, 3);
static int put(const char *style, const char *format, ...) {
    static struct lp_screen screen;
    if (!screen.width) screen = lp_screen_of(stdout);
    va_list arguments;
    va_start(arguments, format);
    char *text = lp_vformat(format, arguments), *clean = lp_clean(text, LP_FOR_TERMINAL);
    va_end(arguments);
    lp_print_styled(stdout, screen, style, clean);
    int width = (int)lp_text_width(clean);
    free(clean);
    free(text);
    return width;
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

static void print_heading(const struct dump *dump) {
    size_t states = dump->inspection.mains.count;
    put(LP_BOLD, "Process %d (%s)%s", dump->inspection.pid, dump->status.name,
        lp_task_is_stopped(&dump->status) ? ", stopped" : "");
    put(NULL, ": %s coroutine%s in %s Lua state%s", lp_show_count(dump->groups.coroutines).text,
        plural(dump->groups.coroutines), lp_show_count(states).text, plural(states));
    LP_EACH (runtime, dump->inspection.runtimes) put(NULL, ", %s", runtime->version);
    putchar('\n');
}

static void print_threads(const struct lp_group *group) {
    for (size_t i = 0; i < LP_MIN(group->threads.count, MAX_NAMED_THREADS); i++)
        put(LP_FAINT, "%s %d (%s)",
            i                          ? ","
            : group->threads.count > 1 ? ", threads"
                                       : ", thread",
            group->threads.items[i].tid, group->threads.items[i].name);
    if (group->threads.count > MAX_NAMED_THREADS)
        put(LP_FAINT, " and %zu more", group->threads.count - MAX_NAMED_THREADS);
}

static void print_fibers(const struct lp_names *names, const struct lp_group *group) {
    for (size_t i = 0; i < LP_GROUP_NAMES && group->names[i]; i++)
        put(NULL, "%s %s",
            i                 ? ","
            : group->names[1] ? ", fibers"
                              : ", fiber",
            lp_text_of(names, group->names[i]));
    if (group->has_more_names) put(NULL, " and more");
}

static void print_frame(const struct lp_names *names, const struct lp_frame *frame, int width) {
    const struct lp_function *function = lp_function_of(names, frame->function);
    int used = put(NULL, "    %s", lp_function_name(names, frame->function)) - 4;
    char *line = lp_format(":%d", frame->line ? frame->line : function->defined);
    char *place = function->origin == LP_FROM_FILE ? lp_copy(lp_text_of(names, function->file))
                                                   : lp_place_label(names, frame->function, 0);
    if (function->origin != LP_FROM_NOWHERE)
        put(LP_FAINT, "%*s  %s%s", LP_MAX(width - used, 0), "", place,
            frame->line || function->defined ? line : "");
    free(place);
    free(line);
}

/* Moves `stack` past the frames that equal its innermost, and returns their number. */
static unsigned pass_recursion(const struct lp_names *names, uint32_t *stack) {
    const struct lp_frame *first = lp_frame_of(names, *stack);
    unsigned count = 0;
    for (const struct lp_frame *frame = first;
         *stack && frame->function == first->function && frame->line == first->line;
         frame = lp_frame_of(names, *stack = frame->caller))
        count++;
    return count;
}

static void print_stack(const struct lp_names *names, uint32_t stack) {
    int width = 0;
    for (uint32_t at = stack; at; at = lp_frame_of(names, at)->caller) {
        int length = (int)strlen(lp_function_name(names, lp_frame_of(names, at)->function));
        if (length <= MAX_NAME_WIDTH) width = LP_MAX(width, length);
    }
    while (stack) {
        print_frame(names, lp_frame_of(names, stack), width);
        unsigned count = pass_recursion(names, &stack);
        if (count > 1) put(NULL, "  (%u frames)", count);
        putchar('\n');
    }
}

static void print_group(const struct dump *dump, const struct lp_group *group, const char *state) {
    putchar('\n');
    put(LP_BOLD, "%s %s%s: %s", lp_show_count(group->count).text,
        group->is_main ? "main thread" : "coroutine", plural(group->count), state);
    if (group->wait && group->wait->call) {
        char *call = lp_call_label(lp_calls[group->wait->call].name, group->wait->target);
        put(NULL, " in %s", call);
        free(call);
    }
    if (!group->started) put(NULL, ", not started");
    print_fibers(&dump->names, group);
    print_threads(group);
    if (group->estimated) put(LP_FAINT, ", innermost frame estimated");
    putchar('\n');
    print_stack(&dump->names, group->stack);
    if (!group->stack) puts("    (no stack could be read)");
}

static void print_text(const struct dump *dump) {
    print_heading(dump);
    LP_EACH (group, dump->groups.all) print_group(dump, group, lp_states[group->state].name);
    if (!dump->groups.all.count) puts("\nNo Lua code is running or suspended.");
    if (dump->unreachable.coroutines)
        printf("\nNothing refers to %s more, which Lua has yet to collect:\n",
               lp_show_count(dump->unreachable.coroutines).text);
    LP_EACH (group, dump->unreachable.all) print_group(dump, group, "unreachable");
    fflush(stdout);
    LP_EACH (warning, dump->warnings) lp_complain("%s", *warning);
}

/* Returns NULL, or the reason why the process has nothing to show, for the caller to free. */
static char *inspect(struct dump *dump, pid_t pid) {
    struct lp_inspection *inspection = &dump->inspection;
    struct lp_namer namer = {&dump->names};
    lp_progress_begin();
    int error = lp_inspection_open(inspection, pid);
    if (error) {
        char *problem = lp_access_problem(pid, error);
        char *text = lp_format("cannot read process %d: %s", pid, problem);
        free(problem);
        return text;
    }
    lp_task_status(pid, inspection->reader, &dump->status);
    inspection->keeps_pages = true;
    uint64_t cpu = lp_process_cpu_time(pid);
    lp_inspection_list(inspection, &namer);
    lp_groups_make(&dump->groups, inspection);
    if (!lp_groups_set_apart(&dump->groups, &dump->unreachable, inspection, cpu))
        *LP_APPEND(dump->warnings) = "Coroutines that nothing refers to may be listed with the "
                                     "others: the heap changed each time that luaprof read it, or "
                                     "this Lua's structures differ too much from the stock ones.";
    for (char *warning; (warning = lp_namer_next_warning(&namer)); free(warning))
        *LP_APPEND(dump->warnings) = lp_text_of(&dump->names, lp_names_text(&dump->names, warning));
    lp_namer_free(&namer);
    lp_progress_show(NULL);
    return lp_lack_of_states(inspection, &dump->status);
}

static void check(struct dump *dump) {
    const struct lp_inspection *inspection = &dump->inspection;
    if (!inspection->is_whole)
        *LP_APPEND(dump->warnings) =
            "Coroutines may be missing: the collector's list could not be read to its end. If the "
            "program is busy, try again, or stop it meanwhile with SIGSTOP.";
    if (inspection->has_unknown_layout)
        *LP_APPEND(dump->warnings) =
            "Coroutines may be missing: this Lua's structures differ too much from the stock ones "
            "for its list of objects to be read. `luaprof run` needs no such list.";
    bool lacks_stacks = false;
    LP_EACH (group, dump->groups.all) lacks_stacks |= !group->stack;
    if (lacks_stacks)
        *LP_APPEND(dump->warnings) = "Some stacks are missing: they changed each time that luaprof "
                                     "read them, or this Lua's structures "
                                     "differ too much from the stock ones.";
}

static void free_dump(struct dump *dump) {
    free(dump->warnings.items);
    lp_groups_free(&dump->groups);
    lp_groups_free(&dump->unreachable);
    lp_inspection_free(&dump->inspection);
    lp_names_free(&dump->names);
}

/* Prints the process, or adds it to `list`. One that has nothing to show is added only if it is the
 * first. Returns as `inspect`. */
static char *show(pid_t pid, cJSON *list, size_t *shown) {
    struct dump dump = {0};
    lp_names_init(&dump.names);
    char *lack = inspect(&dump, pid);
    if (!lack) check(&dump);
    if (list && (!lack || !list->child)) lp_json_add(list, NULL, json_of(&dump));
    if (!list && !lack && *shown) putchar('\n');
    if (!list && !lack) print_text(&dump);
    *shown += !lack;
    free_dump(&dump);
    return lack;
}

static void show_descendants(pid_t root, cJSON *list, size_t *shown) {
    struct lp_family family = {0};
    lp_family_add(&family, root);
    pid_t *pids = lp_family_search(&family);
    for (const pid_t *pid = pids; *pid; pid++) {
        char *lack = show(*pid, list, shown);
        if (lack) lp_complain("%s", lack);
        if (lack && list) lp_json_text(cJSON_GetObjectItem(list->child, "warnings"), NULL, lack);
        free(lack);
    }
    free(pids);
    lp_family_free(&family);
}

static int run(const struct lp_options *options) {
    if (!options->operands[0] || options->operands[1])
        lp_fail("dump takes the id of one process; see 'luaprof dump --help'");
    pid_t pid = lp_parse_pid(options->operands[0]);
    cJSON *list = options->json ? lp_must(cJSON_CreateArray()) : NULL;
    size_t shown = 0;
    char *lack = show(pid, list, &shown);
    if (!options->no_children) show_descendants(pid, list, &shown);
    if (!shown) lp_fail("%s", lack);
    if (lack) lp_complain("%s", lack);
    if (list) {
        cJSON *root = cJSON_DetachItemFromArray(list, 0);
        if (lack) lp_json_text(cJSON_GetObjectItem(root, "warnings"), NULL, lack);
        lp_json_add(root, "descendants", list);
        lp_json_write_line(stdout, root);
    }
    lp_finish_output();
    free(lack);
    return 0;
}

const struct lp_command lp_dump_command = {
    "dump",
    "PID",
    "print the state and stack of every coroutine of a running program",
    "Prints the state and stack of every coroutine and main thread of process PID, and then of "
    "each descendant that has a Lua. Identical ones are grouped with a count, largest first, and "
    "those that nothing refers to come last. It only reads the memory: nothing is loaded and "
    "nothing is stopped, so it also works on an endless loop or a deadlock.",
    LP_DUMP_OPTIONS | LP_FAMILY_OPTIONS,
    run};
