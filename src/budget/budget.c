#include "src/budget/budget.h"

#include <inttypes.h>

#include "src/base/json.h"

const struct lp_quantity_key lp_quantities[LP_QUANTITIES] = {
    [LP_STALL_TIME] = {"max_stall", LP_NANOSECONDS, true, false},
    [LP_START_UP_TIME] = {"max_startup", LP_NANOSECONDS, true, false},
    [LP_GAME_FRAME_TIME] = {"max_frame", LP_NANOSECONDS, true, false},
    [LP_PAUSE_TIME] = {"max_gc_pause", LP_NANOSECONDS, true, false},
    [LP_HEAP_SIZE] = {"max_heap", LP_BYTES, true, false},
    [LP_LEAKED] = {"max_leaked", LP_PIECES, true, false},
    [LP_FAILURES] = {"max_failed", LP_PIECES, true, false},
    [LP_CPU_TIME] = {"max_cpu", LP_NANOSECONDS, true, true},
    [LP_CPU_PERCENT] = {"max_cpu_percent", LP_PERCENT, false, true},
    [LP_BLOCKED_TIME] = {"max_blocked", LP_NANOSECONDS, false, true},
    [LP_P99_TIME] = {"max_p99", LP_NANOSECONDS, false, true},
    [LP_RESUMES] = {"max_resumes", LP_PIECES, false, true},
    [LP_INSTRUCTIONS] = {"max_instructions", LP_PIECES, true, true},
    [LP_ALLOCATED] = {"max_allocated", LP_BYTES, true, true},
};

const char *const lp_scope_keys[LP_SCOPES] = {"run", "coroutines", "functions"};

/* Never with an exponent, which a time may not have. */
static void put_time(FILE *out, double ns) {
    if (ns > 0 && ns < 1e3)
        fprintf(out, "\"%.0fns\"", ns);
    else
        fprintf(out, "\"%.15g%s\"", ns / (ns < 1e9 ? 1e6 : 1e9), ns < 1e9 ? "ms" : "s");
}

/* In the largest unit that leaves a whole number. */
static void put_size(FILE *out, uint64_t bytes) {
    static const char *const units[] = {"B", "KB", "MB", "GB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < LP_COUNT(units); unit++) bytes /= 1024;
    fprintf(out, "\"%" PRIu64 "%s\"", bytes, units[unit]);
}

static void put_limits(FILE *out, const struct lp_entry *entry, const char *first,
                       const char *next) {
    for (int quantity = 0; quantity < LP_QUANTITIES; quantity++) {
        double most = entry->most[quantity];
        if (!entry->has[quantity]) continue;
        fprintf(out, "%s\"%s\": ", first, lp_quantities[quantity].key);
        if (lp_quantities[quantity].unit == LP_NANOSECONDS)
            put_time(out, most);
        else if (lp_quantities[quantity].unit == LP_BYTES)
            put_size(out, (uint64_t)most);
        else
            fprintf(out, "%.16g", most);
        first = next;
    }
}

static void put_entry(FILE *out, const struct lp_entry *entry) {
    cJSON *match = lp_must(cJSON_CreateString(entry->match));
    char *quoted = lp_must(cJSON_PrintUnformatted(match));
    fprintf(out, "\n    {\"match\": %s", quoted);
    put_limits(out, entry, ", ", ", ");
    fputs(entry->is_optional ? ", \"optional\": true}" : "}", out);
    cJSON_free(quoted);
    cJSON_Delete(match);
}

char *lp_budget_text(const struct lp_budget *budget) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = lp_must(open_memstream(&text, &size));
    fputc('{', out);
    put_limits(out, budget->entries.items, "\n  ", ",\n  ");
    for (enum lp_scope scope = LP_OF_COROUTINES; scope < LP_SCOPES; scope++) {
        size_t count = 0;
        LP_EACH (entry, budget->entries) {
            if (entry->scope != scope) continue;
            if (ftell(out) > 1) fputc(',', out);
            if (!count++) fprintf(out, "\n  \"%s\": [", lp_scope_keys[scope]);
            put_entry(out, entry);
        }
        if (count) fputs("\n  ]", out);
    }
    fputs("\n}\n", out);
    fclose(out);
    return text;
}

bool lp_budget_limits(const struct lp_budget *budget, enum lp_quantity quantity) {
    LP_EACH (entry, budget->entries)
        if (entry->has[quantity]) return true;
    return false;
}

void lp_budget_free(struct lp_budget *budget) {
    LP_EACH (entry, budget->entries) free(entry->match);
    free(budget->entries.items);
    *budget = (struct lp_budget){0};
}

struct lp_figure lp_show_quantity(enum lp_quantity quantity, double value) {
    struct lp_figure figure;
    if (lp_quantities[quantity].unit == LP_NANOSECONDS) return lp_show_time((uint64_t)value);
    if (lp_quantities[quantity].unit == LP_PIECES) return lp_show_count((uint64_t)value);
    if (lp_quantities[quantity].unit == LP_BYTES) return lp_show_bytes((uint64_t)value);
    snprintf(figure.text, sizeof figure.text, "%.*g%%", value < 999 ? 3 : 6, value);
    return figure;
}
