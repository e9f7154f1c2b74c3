#include "src/report/request_wording.h"

#include "src/base/text.h"

static bool was_much_delayed(const struct lp_finding *slow) {
    LP_EACH (part, slow->parts)
        if (part->kind == LP_PART_RUNNABLE && !part->stack)
            return 4 * part->total_ns > slow->tally.max_ns;
    return false;
}

char *lp_slow_figures(struct lp_lens *lens, const struct lp_finding *slow) {
    char *task = !lens ? lp_copy("")
                 : lp_function_of(lens->names, slow->task)->name &&
                         lp_function_of(lens->names, slow->task)->defined
                     ? lp_copy(lp_function_name(lens->names, slow->task))
                     : lp_function_label(lens->names, slow->task);
    char *text = lp_format("%s of %s%s%s took %s, not %s", lp_show_count(slow->tally.count).text,
                           lp_show_count(slow->started).text, lens ? " in " : "", task,
                           lp_show_time(slow->tally.total_ns / slow->tally.count).text,
                           lp_show_time(slow->usual_ns).text);
    free(task);
    return was_much_delayed(slow) ? lp_add_text(text, ", partly waiting for a CPU") : text;
}

/* The function that the user's innermost frame calls, if it has a name; else NULL. */
static const char *callee_name(struct lp_lens *lens, uint32_t stack) {
    uint32_t lead = lp_lead_frame(lens, stack);
    if (lead == stack) return NULL;
    while (lp_frame_of(lens->names, stack)->caller != lead)
        stack = lp_frame_of(lens->names, stack)->caller;
    const char *name = lp_function_name(lens->names, lp_frame_of(lens->names, stack)->function);
    return name[0] == '(' ? NULL : name;
}

char *lp_slow_cause(struct lp_lens *lens, const struct lp_finding *slow, unsigned frames) {
    static const char *const ways[] = {[LP_PART_CPU] = "CPU",
                                       [LP_PART_WAIT] = "blocked",
                                       [LP_PART_RUNNABLE] = "behind other work",
                                       [LP_PART_GC] = "collecting",
                                       [LP_PART_SUSPENDED] = "suspended"};
    const char *inner = slow->call && slow->call[0] ? slow->call : callee_name(lens, slow->stack);
    char *place = lp_stack_label(lens->names, lens, slow->stack, frames);
    bool is_behind = slow->cause == LP_PART_RUNNABLE;
    char *text = lp_format("%s more %s", lp_show_time(slow->extra_ns).text,
                           is_behind && slow->is_echo ? "behind a stall" : ways[slow->cause]);
    if (is_behind) inner = NULL;
    if (place[0])
        text = lp_add_text(text, " in %s%s%s", inner ? inner : "", inner ? " < " : "", place);
    free(place);
    return text;
}

char *lp_stuck_figures(const struct lp_finding *stuck) {
    struct lp_figure age = lp_show_time(stuck->tally.max_ns);
    if (stuck->tally.count == 1) return lp_format("waiting for %s so far", age.text);
    return lp_format("%s waiting, for up to %s", lp_show_count(stuck->tally.count).text, age.text);
}

char *lp_stuck_cause(const struct lp_finding *stuck) {
    return lp_format("used to wake every %s", lp_show_time(stuck->usual_ns).text);
}

char *lp_requests_verdict(const struct lp_findings *findings) {
    uint64_t slow = 0, stuck = 0;
    char *text = lp_copy("");
    LP_EACH (finding, findings->list) {
        if (finding->kind == LP_FOUND_SLOW) slow += finding->tally.count;
        if (finding->kind == LP_FOUND_STUCK) stuck += finding->tally.count;
    }
    if (slow)
        text = lp_add_text(text, " %s %s slow.", lp_show_count(slow).text,
                           slow == 1 ? "request was" : "requests were");
    if (stuck)
        text = lp_add_text(text, " %s %s stuck.", lp_show_count(stuck).text,
                           stuck == 1 ? "coroutine is" : "coroutines are");
    return text;
}
