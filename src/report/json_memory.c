#include "src/report/json_memory.h"

#define MOST_ALLOCATORS 5

/* Where only some Lua was measured, what was seen stands, and `complete` says the rest. */
static bool is_known(const struct lp_report *report, enum lp_memory_cost cost, uint64_t seen) {
    return seen || !lp_memory_doubt(&report->model.run, cost);
}

static void add_figure(cJSON *item, const char *key, uint64_t value, bool is_given) {
    if (is_given)
        lp_json_integer(item, key, value);
    else
        lp_json_add(item, key, cJSON_CreateNull());
}

static void add_completeness(cJSON *item, const struct lp_run *run, enum lp_memory_cost cost) {
    lp_json_add(item, "complete", cJSON_CreateBool(!lp_memory_doubt(run, cost) && !run->lost));
}

static void add_collector(cJSON *head, const struct lp_report *report) {
    const struct lp_memory_use *use = &report->memory;
    bool has_time = is_known(report, LP_COLLECTING, use->gc_ns);
    cJSON *gc = lp_json_add(head, "gc", cJSON_CreateObject());
    add_figure(gc, "cpu_ns", use->gc_ns, has_time);
    add_figure(gc, "cycles", use->cycles, is_known(report, LP_COLLECTING, use->cycles));
    add_figure(gc, "max_pause_ns", use->longest.longest_ns, has_time);
    add_completeness(gc, &report->model.run, LP_COLLECTING);
}

void lp_json_add_memory(cJSON *head, const struct lp_report *report) {
    const struct lp_memory_use *use = &report->memory;
    const struct lp_run *run = &report->model.run;
    uint64_t live = 0;
    LP_EACH (bytes, report->model.live) live += *bytes;
    add_collector(head, report);
    cJSON *memory = lp_json_add(head, "memory", cJSON_CreateObject());
    lp_json_integer(memory, "rate", run->memory_rate);
    lp_json_integer(memory, "samples", use->allocated.samples);
    add_figure(memory, "allocated_bytes", use->allocated.bytes,
               is_known(report, LP_ALLOCATING, use->allocated.bytes));
    add_figure(memory, "live_bytes", live, is_known(report, LP_KEEPING, live));
    add_figure(memory, "max_heap_bytes", use->peak_heap, use->peak_heap);
    lp_json_add(
        memory, "growth_judged",
        cJSON_CreateBool(report->trends.has_judged && !lp_memory_doubt(run, LP_COLLECTING)));
    add_completeness(memory, run, LP_KEEPING);
}

static cJSON *allocator_json(const struct lp_report *report, const struct lp_allocator *allocator) {
    cJSON *item = lp_must(cJSON_CreateObject());
    lp_json_add(item, "stack", lp_stack_json(&report->model.names, allocator->stack));
    lp_json_integer(item, "bytes", allocator->allocated.bytes);
    lp_json_integer(item, "samples", allocator->allocated.samples);
    return item;
}

void lp_json_add_memory_finding(cJSON *item, const struct lp_report *report,
                                const struct lp_finding *finding) {
    const struct lp_allocators *lines = &report->trends.allocators;
    if (finding->kind == LP_FOUND_GROWTH) {
        lp_json_integer(item, "bytes", finding->bytes);
        lp_json_add(item, "per_second", cJSON_CreateNumber(finding->per_second));
        lp_json_add(item, "confirmed", cJSON_CreateBool(finding->confirmed));
    }
    if (finding->kind != LP_FOUND_GC) return;
    add_figure(item, "live_heap_bytes", finding->bytes, finding->bytes);
    cJSON *list = lp_json_add(item, "allocators", cJSON_CreateArray());
    for (size_t i = 0; i < LP_MIN(lines->count, MOST_ALLOCATORS); i++)
        lp_json_add(list, NULL, allocator_json(report, &lines->items[i]));
}

/* A stack may have live bytes from before the window, and nothing else. */
static struct lp_allocators rank_stacks(const struct lp_report *report) {
    const struct lp_memory_use *use = &report->memory;
    struct lp_allocators stacks = {0};
    for (uint32_t id = 0; id < LP_MAX(use->stacks.count, report->model.live.count); id++) {
        struct lp_allocator stack = {id};
        if (id < use->stacks.count) stack.allocated = use->stacks.items[id].allocated;
        if (stack.allocated.bytes || lp_live_bytes(&report->model, id)) *LP_APPEND(stacks) = stack;
    }
    lp_allocators_sort(&stacks);
    return stacks;
}

void lp_json_write_allocations(const struct lp_report *report, FILE *out) {
    struct lp_allocators stacks = rank_stacks(report);
    bool is_list = is_known(report, LP_ALLOCATING, stacks.count);
    fputs(is_list ? "[" : "null", out);
    LP_EACH (stack, stacks) {
        cJSON *item = allocator_json(report, stack);
        lp_json_integer(item, "live_bytes", lp_live_bytes(&report->model, stack->stack));
        char *text = lp_must(cJSON_PrintUnformatted(item));
        fprintf(out, "%s\n %s", stack == stacks.items ? "" : ",", text);
        cJSON_free(text);
        cJSON_Delete(item);
    }
    if (is_list) fputc(']', out);
    free(stacks.items);
}
