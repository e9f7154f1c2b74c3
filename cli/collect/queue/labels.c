#include "cli/collect/queue/labels.h"

#include <stdio.h>

#include "src/wire/records.h"

#define MAX_LABELS 65536

void lp_warn_misuse(struct lp_labels *labels, enum lp_misuse misuse, uint32_t label) {
    static const char *const texts[] = {
        [LP_STRAY_END] = "The program ended a zone when none was open in that coroutine or thread. "
                         "The call was ignored; look for an end_zone without its begin_zone",
        [LP_TOO_DEEP] =
            "Zones more than 256 deep are not recorded. Look for a begin_zone without its end_zone",
        [LP_TOO_MANY_LABELS] = "The program gave more than 65,536 names to zones, counters and "
                               "coroutines, so the rest are shown as one. Keep ids out of names",
        [LP_NOT_A_NUMBER] =
            "A counter was given a value that is not a finite number, which was ignored"};
    if (labels->misuses >> misuse & 1) return;
    labels->misuses |= 1u << misuse;
    const char *name = lp_text_of(labels->names, lp_function_of(labels->names, label)->name);
    char *text = lp_format(name[0] ? "%s (first seen at \"%s\")." : "%s.%s", texts[misuse], name);
    labels->facts->put(labels->facts, &(struct lp_event){.kind = LP_EVENT_WARNING, .text = text});
    free(text);
}

static uint32_t function_for(struct lp_names *names, const char *text) {
    return lp_names_function(
        names, (struct lp_function){.name = lp_names_text(names, text), .origin = LP_FROM_NOWHERE});
}

uint32_t lp_label_of(struct lp_labels *labels, const char *text) {
    char cut[LP_MAX_LABEL];
    snprintf(cut, sizeof cut, "%s", text[0] ? text : "(no name)");
    uint64_t key = lp_hash_text(0, cut);
    uint32_t label = lp_map_get(&labels->all, key);
    if (label) return label;
    if (labels->all.count == MAX_LABELS) {
        lp_warn_misuse(labels, LP_TOO_MANY_LABELS, 0);
        return function_for(labels->names, "(other names)");
    }
    if ((label = function_for(labels->names, cut))) lp_map_put(&labels->all, key, label);
    return label;
}
