#include "src/report/owner_outputs.h"

#include <string.h>

#include "src/base/text.h"

#define FEW_SAMPLES 5

/* Samples in no function of the user's, outside coroutines, have the task 0. */
static char *busiest_task(const struct lp_names *names, const struct lp_owner *owner) {
    LP_EACH (task, owner->tasks) {
        if (!task->function || task->samples < FEW_SAMPLES) continue;
        return lp_add_text(lp_function_label(names, task->function), " (%.0f%%)",
                           100.0 * (double)task->samples / (double)owner->samples);
    }
    return lp_copy("");
}

void lp_summarise_owners(const struct lp_owners *owners, size_t rows, struct lp_screen screen,
                         FILE *out) {
    struct lp_owner_list list = lp_notable_owners(owners);
    bool has_heaps = !owners->handlers.count;
    struct lp_table table = {.alignment = has_heaps ? "lrrrl" : "lrrl"};
    if (!list.count) return;
    char *title = lp_copy(has_heaps ? "LUA STATE" : "HANDLER");
    if (rows < list.count)
        title = lp_add_text(title, " (%zu of %s)", rows, lp_show_count(list.count).text);
    lp_table_take(&table, title);
    lp_table_add(&table, "COUNT");
    lp_table_add(&table, "CPU");
    if (has_heaps) lp_table_add(&table, "HEAP");
    lp_table_add(&table, "BUSIEST TASK");
    for (size_t i = 0; i < LP_MIN(rows, list.count); i++) {
        const struct lp_owner *owner = &list.items[i];
        lp_table_add(&table, owner->name);
        lp_table_add(&table, lp_show_count(owner->count).text);
        lp_table_add(&table, owner->cpu_ns ? lp_show_time(owner->cpu_ns).text : "-");
        if (has_heaps)
            lp_table_add(&table, owner->heap_bytes ? lp_show_bytes(owner->heap_bytes).text : "-");
        lp_table_take(&table, busiest_task(owners->lens->names, owner));
    }
    fputc('\n', out);
    lp_table_print(&table, screen, out);
    lp_owner_list_free(&list);
}

void lp_mention_owners(const struct lp_owners *owners, struct lp_screen screen, FILE *out) {
    char *text = lp_owners_text(owners, 0), title[16];
    if (!text) return;
    snprintf(title, sizeof title, "%-9s", lp_owners_title(owners));
    lp_print_styled(out, screen, LP_BOLD, title);
    lp_print_cut(out, screen, strlen(title), text);
    free(text);
}

static cJSON *add_figures(cJSON *item, const struct lp_names *names, const struct lp_owner *owner) {
    lp_json_integer(item, "count", owner->count);
    lp_json_integer(item, "cpu_ns", owner->cpu_ns);
    cJSON *tasks = lp_json_add(item, "tasks", cJSON_CreateArray());
    LP_EACH (task, owner->tasks) {
        if (!task->function) continue;
        cJSON *entry = lp_json_add(tasks, NULL, cJSON_CreateObject());
        int32_t line = lp_function_of(names, task->function)->defined;
        lp_json_add(entry, "function", lp_function_json(names, task->function, line));
        lp_json_integer(entry, "cpu_ns", lp_owned_cpu(owner, *task));
    }
    return item;
}

cJSON *lp_vm_json(const struct lp_names *names, const struct lp_owner *vm) {
    cJSON *item = lp_must(cJSON_CreateObject());
    char *counter = vm->heap ? lp_format("Lua heap %d/%u", vm->pid, vm->heap) : lp_copy("");
    lp_json_integer(item, "pid", (uint32_t)vm->pid);
    lp_json_text(item, "name", vm->name);
    if (vm->heap_bytes)
        lp_json_integer(item, "heap_bytes", vm->heap_bytes);
    else
        lp_json_add(item, "heap_bytes", cJSON_CreateNull());
    lp_json_text(item, "counter", counter);
    free(counter);
    return add_figures(item, names, vm);
}

cJSON *lp_handler_json(const struct lp_names *names, const struct lp_owner *handler) {
    cJSON *item = lp_must(cJSON_CreateObject());
    char *phase = lp_copy(handler->name), *location = strchrnul(phase, ' ');
    if (*location) *location++ = '\0';
    lp_json_text(item, "phase", phase);
    lp_json_text(item, "location", location);
    free(phase);
    return add_figures(item, names, handler);
}
