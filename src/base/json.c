#include "src/base/json.h"

#include <inttypes.h>

#include "src/base/alloc.h"
#include "src/base/text.h"

cJSON *lp_json_add(cJSON *parent, const char *key, cJSON *item) {
    lp_must(item);
    if (!(key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
        lp_must(NULL);
    return item;
}

cJSON *lp_json_integer(cJSON *parent, const char *key, uint64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    return lp_json_add(parent, key, cJSON_CreateRaw(digits));
}

cJSON *lp_json_text(cJSON *parent, const char *key, const char *text) {
    char *clean = lp_clean(text, LP_FOR_JSON);
    cJSON *item = lp_json_add(parent, key, cJSON_CreateString(clean));
    free(clean);
    return item;
}

void lp_json_write_line(FILE *out, cJSON *item) {
    char *text = lp_must(cJSON_PrintUnformatted(item));
    fprintf(out, "%s\n", text);
    cJSON_free(text);
    cJSON_Delete(item);
}
