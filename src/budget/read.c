/* read.c: reads a budget strictly, since a limit that is misspelt and ignored would always pass. */
#include <iconv.h>
#include <string.h>

#include "src/base/json.h"
#include "src/budget/budget.h"

#define LARGEST 9e15 /* whole numbers are exact up to here */
#define QUOTED_WIDTH 40

/* Each of these functions returns NULL, or a problem for the caller to free. */

static char *wrong(const cJSON *item, const char *wanted) {
    char *value = lp_must(cJSON_PrintUnformatted(item)), *clean = lp_clean(value, LP_FOR_TERMINAL);
    lp_shorten(clean, QUOTED_WIDTH);
    char *problem = item->string
                        ? lp_format("\"%s\" is %s, but must be %s", item->string, clean, wanted)
                        : lp_format("it is %s, but must be %s", clean, wanted);
    cJSON_free(value);
    free(clean);
    return problem;
}

static char *read_limit(const cJSON *item, enum lp_unit unit, double *most) {
    bool is_amount = cJSON_IsNumber(item) && item->valuedouble >= 0 && item->valuedouble < LARGEST;
    uint64_t amount = 0;
    *most = is_amount && item->valuedouble > 0 ? item->valuedouble : 0;
    if (unit == LP_PERCENT)
        return is_amount ? NULL : wrong(item, "a number from 0 to 100, without quotes");
    if (unit == LP_PIECES)
        return is_amount && (double)(uint64_t)*most == *most
                   ? NULL
                   : wrong(item, "a whole number of 0 or more, without quotes");
    if (is_amount && *most == 0) return NULL;
    const char *text = cJSON_IsString(item) ? item->valuestring : "";
    /* A bare number may have been meant in KB, as collectgarbage("count") gives it. */
    if (unit == LP_BYTES && (!strpbrk(text, "Bb") || !lp_parse_bytes(text, &amount)))
        return wrong(item, "a size: a number and B, KB, MB or GB, in quotes, such as \"64MB\"");
    if (unit == LP_NANOSECONDS && !lp_parse_time(text, &amount))
        return wrong(item, "a time: a number and ns, us, ms, s or m, in quotes, such as \"1.5s\"");
    *most = (double)amount;
    return NULL;
}

static bool may_limit(enum lp_scope scope, int quantity) {
    return scope == LP_OF_RUN ? lp_quantities[quantity].of_run : lp_quantities[quantity].of_entries;
}

static char *unknown(const cJSON *item, enum lp_scope scope) {
    char keys[256] = "", *end = keys;
    for (int quantity = 0; quantity < LP_QUANTITIES; quantity++)
        if (may_limit(scope, quantity))
            end = stpcpy(stpcpy(end, lp_quantities[quantity].key), ", ");
    return lp_format("unknown key \"%s\"; the keys here are %s%s", item->string, keys,
                     scope == LP_OF_RUN ? "coroutines and functions" : "match and optional");
}

static char *read_member(const cJSON *object, const cJSON *item, struct lp_entry *entry) {
    if (cJSON_GetObjectItemCaseSensitive(object, item->string) != item)
        return lp_format("the key \"%s\" is there twice", item->string);
    for (int quantity = 0; quantity < LP_QUANTITIES; quantity++)
        if (may_limit(entry->scope, quantity) &&
            strcmp(item->string, lp_quantities[quantity].key) == 0) {
            entry->has[quantity] = true;
            return read_limit(item, lp_quantities[quantity].unit, &entry->most[quantity]);
        }
    if (entry->scope == LP_OF_RUN) {
        bool is_list = strcmp(item->string, lp_scope_keys[LP_OF_COROUTINES]) == 0 ||
                       strcmp(item->string, lp_scope_keys[LP_OF_FUNCTIONS]) == 0;
        if (is_list) return cJSON_IsArray(item) ? NULL : wrong(item, "a list of entries, in [ ]");
    } else if (strcmp(item->string, "match") == 0) {
        if (!cJSON_IsString(item) || !item->valuestring[0])
            return wrong(item, "a name or a glob, in quotes");
        entry->match = lp_copy(item->valuestring);
        return NULL;
    } else if (strcmp(item->string, "optional") == 0) {
        entry->is_optional = cJSON_IsTrue(item);
        return cJSON_IsBool(item) ? NULL : wrong(item, "true or false");
    }
    return unknown(item, entry->scope);
}

static bool has_limit(const struct lp_entry *entry) {
    return memchr(entry->has, true, sizeof entry->has) != NULL;
}

static char *read_entry(const cJSON *object, struct lp_entry *entry) {
    if (!cJSON_IsObject(object)) return wrong(object, "an object, in { }");
    for (const cJSON *item = object->child; item; item = item->next) {
        char *problem = read_member(object, item, entry);
        if (problem) return problem;
    }
    if (entry->scope == LP_OF_RUN) return NULL;
    if (!entry->match) return lp_copy("it has no \"match\"");
    return has_limit(entry) ? NULL
                            : lp_format("\"%s\" has no limit, such as max_cpu", entry->match);
}

static char *read_list(const cJSON *list, enum lp_scope scope, struct lp_budget *budget) {
    size_t number = 1;
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next, number++) {
        struct lp_entry *entry = LP_APPEND(budget->entries);
        entry->scope = scope;
        char *problem = read_entry(item, entry);
        if (!problem) continue;
        char *placed = lp_format("entry %zu of \"%s\": %s", number, lp_scope_keys[scope], problem);
        free(problem);
        return placed;
    }
    return NULL;
}

static char *read_budget(const cJSON *root, struct lp_budget *budget) {
    char *problem = read_entry(root, LP_APPEND(budget->entries));
    for (enum lp_scope scope = LP_OF_COROUTINES; !problem && scope < LP_SCOPES; scope++)
        problem =
            read_list(cJSON_GetObjectItemCaseSensitive(root, lp_scope_keys[scope]), scope, budget);
    if (!problem && budget->entries.count == 1 && !has_limit(budget->entries.items))
        return lp_copy("it has no limit, so it could never be broken; 'luaprof check "
                       "--write-budget' makes some");
    return problem;
}

static char *syntax_error(const char *text, const char *at) {
    size_t line = 1;
    const char *start = text;
    for (const char *each = text; each < at; each++)
        if (*each == '\n' || (*each == '\r' && each[1] != '\n')) {
            line++;
            start = each + 1;
        }
    if (!*at) return lp_format("it is not JSON: it ends too early, in line %zu", line);
    const char *from =
        at - start > QUOTED_WIDTH ? at - QUOTED_WIDTH / 2 : start + strspn(start, " \t");
    return lp_format(
        "it is not JSON at line %zu, column %td, near '%.*s'. JSON has straight double "
        "quotes, no comments, and no comma before } or ]",
        line, at - start + 1, (int)LP_MIN(strcspn(from, "\r\n"), 2 * (size_t)QUOTED_WIDTH), from);
}

static char *read_utf8(struct lp_budget *budget, const char *text, size_t size) {
    if (strlen(text) != size) return lp_copy("it is not a text file");
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    if (!text[strspn(text, " \t\r\n")]) return lp_copy("it is empty");
    const char *end = text;
    cJSON *root = cJSON_ParseWithOpts(text, &end, true);
    char *problem = root ? read_budget(root, budget) : syntax_error(text, end);
    cJSON_Delete(root);
    return problem;
}

/* What PowerShell's ">" writes. */
static char *read_utf16(struct lp_budget *budget, const char *text, size_t size) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t room = 2 * size;
    char *utf8 = lp_alloc(room + 1), *in = (char *)text, *out = utf8;
    bool is_open = (intptr_t)converter != -1;
    char *problem = is_open && iconv(converter, &in, &size, &out, &room) != (size_t)-1
                        ? read_utf8(budget, utf8, (size_t)(out - utf8))
                        : lp_copy("its UTF-16 cannot be read; save it as UTF-8");
    if (is_open) iconv_close(converter);
    free(utf8);
    return problem;
}

char *lp_budget_read(struct lp_budget *budget, const char *text, size_t size) {
    bool is_utf16 = strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0;
    *budget = (struct lp_budget){0};
    return is_utf16 ? read_utf16(budget, text, size) : read_utf8(budget, text, size);
}
