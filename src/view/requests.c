#include "src/view/requests.h"

#include <inttypes.h>

#include "src/report/wording.h"

#define MOST_TASKS 200
#define BARS 256

/* Four to each power of two. */
static size_t bar_of(uint64_t ns) {
    unsigned shift = ns >> 3 ? 61 - (unsigned)__builtin_clzll(ns) : 0;
    return 4 * (size_t)shift + (ns >> shift);
}

static uint64_t least_of(size_t bar) {
    return bar < 8 ? bar : (uint64_t)(4 + bar % 4) << (bar / 4 - 1);
}

/* From the first bar that is not empty to the last: the least length of each, and its count. */
static void add_histogram(cJSON *task, const struct lp_latency *latency) {
    cJSON *bars = lp_json_add(task, "bars", cJSON_CreateArray());
    uint64_t counts[BARS] = {0};
    size_t first = BARS, last = 0;
    LP_EACH (bucket, latency->buckets) {
        size_t bar = bar_of(bucket->ns);
        counts[bar] += bucket->count;
        first = LP_MIN(first, bar);
        last = LP_MAX(last, bar);
    }
    for (size_t bar = first; bar <= last; bar++) {
        cJSON *pair = lp_json_add(bars, NULL, cJSON_CreateArray());
        lp_json_integer(pair, NULL, least_of(bar));
        lp_json_integer(pair, NULL, counts[bar]);
    }
}

static void take_text(cJSON *parent, const char *key, char *text) {
    lp_json_text(parent, key, text);
    free(text);
}

static void add_request(cJSON *list, struct lp_report *report, const struct lp_request *request) {
    cJSON *item = lp_json_add(list, NULL, cJSON_CreateObject());
    struct lp_parts parts =
        lp_spending_parts(&request->spending, &report->lens, &report->requests.sites);
    take_text(item, "entity", lp_format("%d/co%" PRIu64, request->pid, request->number));
    lp_json_integer(item, "begin", request->begin);
    lp_json_integer(item, "end", request->end);
    cJSON *texts = lp_json_add(item, "parts", cJSON_CreateArray());
    LP_EACH (part, parts) take_text(texts, NULL, lp_part_text(&report->lens, part));
    lp_parts_free(&parts);
}

void lp_view_add_requests(cJSON *facts, struct lp_report *report) {
    const struct lp_handlers *handlers = &report->requests.handlers;
    cJSON *tasks = lp_json_add(facts, "tasks", cJSON_CreateArray());
    for (size_t i = 0; i < handlers->list.count && i < MOST_TASKS; i++) {
        const struct lp_handler *handler = &handlers->list.items[i];
        const struct lp_latency *latency = &handler->set.latency;
        cJSON *task = lp_json_add(tasks, NULL, cJSON_CreateObject());
        take_text(task, "name", lp_function_label(&report->model.names, handler->function));
        lp_json_integer(task, "count", latency->count);
        lp_json_integer(task, "median", lp_percentile(latency, 50));
        lp_json_integer(task, "p99", lp_percentile(latency, 99));
        lp_json_integer(task, "longest", latency->max_ns);
        add_histogram(task, latency);
        cJSON *slowest = lp_json_add(task, "slowest", cJSON_CreateArray());
        LP_EACH (request, handler->set.slowest) add_request(slowest, report, request);
    }
}
