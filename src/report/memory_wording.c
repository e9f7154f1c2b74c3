#include "src/report/memory_wording.h"

#include <string.h>

#include "src/base/text.h"
#include "src/wire/stamp.h"

#define MOST_ALLOCATORS 3
#define LEAST_ALLOCATOR 20 /* one part in so many, unless it is the first */

/* Memory is worth a line from one of these. */
#define NOTABLE_HEAP (UINT64_C(64) << 20)
#define NOTABLE_GC_TIME (50 * LP_MS)
#define NOTABLE_GC_SHARE 10 /* one part in so many of the CPU time */

static double percent(uint64_t part, uint64_t whole) {
    return 100.0 * (double)part / (double)LP_MAX(whole, LP_MAX(part, 1));
}

char *lp_memory_figures(const struct lp_finding *finding) {
    if (finding->kind == LP_FOUND_GC)
        return lp_format("%.0f%% of the CPU, %s", 100 * finding->share,
                         lp_show_time(finding->tally.total_ns).text);
    return lp_format("+%s in %s, %s/s", lp_show_bytes(finding->bytes).text,
                     lp_show_time(finding->span_ns).text,
                     lp_show_bytes((uint64_t)finding->per_second).text);
}

static char *growth_cause(const struct lp_finding *growth) {
    if (!growth->stack) return lp_copy("the heap keeps growing");
    return lp_copy(growth->confirmed ? "what this line allocates stays alive"
                                     : "unconfirmed: too few full collections");
}

char *lp_memory_cause(struct lp_lens *lens, const struct lp_finding *finding) {
    if (finding->kind == LP_FOUND_GROWTH) return growth_cause(finding);
    uint64_t cycles = finding->tally.count;
    char *text = lp_collector_frame(lens->names, finding->stack)   ? lp_copy("ran finalizers")
                 : lp_asks_to_collect(lens->names, finding->stack) ? lp_copy("collectgarbage()")
                 : lp_is_stall(finding)
                     ? lp_copy("collected garbage")
                     : lp_format("%s cycle%s", lp_show_count(cycles).text, cycles == 1 ? "" : "s");
    if (finding->other_processes)
        text = lp_add_text(text, " in %u of %u processes", finding->processes,
                           finding->processes + finding->other_processes);
    return finding->bytes ? lp_add_text(text, ", %s live", lp_show_bytes(finding->bytes).text)
                          : text;
}

char *lp_memory_verdict(const struct lp_report *report) {
    bool grows = false, collects = false;
    LP_EACH (finding, report->findings.list) {
        grows |= finding->kind == LP_FOUND_GROWTH;
        collects |= finding->kind == LP_FOUND_GC && !lp_is_stall(finding);
    }
    return lp_format("%s%s", grows ? " The heap keeps growing." : "",
                     collects ? " The collector takes much of the CPU." : "");
}

static char *allocator_text(struct lp_report *report, const struct lp_allocator *line) {
    struct lp_allocated allocated = line->allocated;
    char *text = lp_stack_label(&report->model.names, &report->lens, line->stack, 1);
    text = lp_add_text(text, " (%.0f%%", percent(allocated.bytes, report->trends.allocated));
    if (lp_rests_on_few(allocated))
        text = lp_add_text(text, ", %s sample%s", lp_show_count(allocated.samples).text,
                           allocated.samples == 1 ? "" : "s");
    return lp_add_text(text, ")");
}

char *lp_allocators_text(struct lp_report *report, size_t width) {
    const struct lp_allocators *lines = &report->trends.allocators;
    if (!lines->count) {
        const char *doubt = lp_memory_doubt(&report->model.run, LP_ALLOCATING);
        return doubt ? lp_copy(doubt) : NULL;
    }
    char *text = lp_copy("allocated most:");
    for (size_t i = 0; i < LP_MIN(lines->count, MOST_ALLOCATORS); i++) {
        char *part = allocator_text(report, &lines->items[i]);
        if (!i || (lines->items[i].allocated.bytes >= report->trends.allocated / LEAST_ALLOCATOR &&
                   strlen(text) + strlen(part) + 3 <= width))
            text = lp_add_text(text, "%s %s", i ? " ·" : "", part);
        else
            width = 0;
        free(part);
    }
    return text;
}

bool lp_has_memory_finding(const struct lp_report *report) {
    LP_EACH (finding, report->findings.list)
        if (lp_is_about_memory(finding)) return true;
    return false;
}

static bool matters(const struct lp_report *report) {
    const struct lp_memory_use *use = &report->memory;
    return lp_has_memory_finding(report) || use->peak_heap >= NOTABLE_HEAP ||
           (use->gc_ns >= NOTABLE_GC_TIME &&
            use->gc_ns >= report->functions.cpu_ns / NOTABLE_GC_SHARE);
}

char *lp_memory_text(const struct lp_report *report) {
    const struct lp_memory_use *use = &report->memory;
    if (!report->model.run.measures_memory || !use->peak_heap || !matters(report)) return NULL;
    char *text = lp_format("heap %s", lp_show_bytes(use->peak_heap).text);
    if (use->allocated.bytes)
        text = lp_add_text(text, " · %s allocated", lp_show_bytes(use->allocated.bytes).text);
    if (use->gc_ns)
        text = lp_add_text(text, " · collector %.0f%%, worst pause %s",
                           percent(use->gc_ns, report->functions.cpu_ns),
                           lp_show_time(use->longest.longest_ns).text);
    return text;
}
