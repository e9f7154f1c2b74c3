#include "src/view/counterparts.h"

#include "src/compare/match.h"

void lp_view_version_keep(struct lp_view_version *version, const struct lp_names *names) {
    lp_names_init(&version->names);
    version->import = (struct lp_import){names, &version->names};
    for (uint32_t stack = 1; stack < names->stacks.count; stack++)
        lp_import_stack(&version->import, stack);
    version->import.from = NULL;
}

void lp_view_add_counterparts(cJSON *facts, struct lp_view_version *base,
                              struct lp_view_version *new) {
    struct lp_import pairs = {&base->names, &new->names};
    LP_ARRAY(uint32_t) in_sheet = {0}; /* by the id in `new->names` */
    lp_match_functions(&pairs);
    for (uint32_t id = (uint32_t) new->import.functions.count; id--;)
        *LP_AT(in_sheet, new->import.functions.items[id]) = id;
    cJSON *list = lp_json_add(facts, "counterparts", cJSON_CreateArray());
    LP_EACH (own, base->import.functions) {
        uint32_t other = *LP_AT(pairs.functions, *own);
        lp_json_integer(list, NULL, other ? *LP_AT(in_sheet, other) : 0);
    }
    free(in_sheet.items);
    lp_import_free(&pairs);
}

void lp_view_version_free(struct lp_view_version *version) {
    if (version->import.to) lp_names_free(&version->names);
    lp_import_free(&version->import);
}
