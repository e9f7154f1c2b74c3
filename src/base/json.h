/* json.h: what cJSON lacks: exact 64-bit integers, and text that may not be UTF-8. */
#ifndef LP_BASE_JSON_H
#define LP_BASE_JSON_H

#include <cjson/cJSON.h>
#include <stdint.h>
#include <stdio.h>

/* Each adds to an object under `key`, or to an array if `key` is NULL, and returns the item. */
cJSON *lp_json_add(cJSON *parent, const char *key, cJSON *item);
cJSON *lp_json_integer(cJSON *parent, const char *key, uint64_t value);
cJSON *lp_json_text(cJSON *parent, const char *key, const char *text);

/* Writes the item on one line, and deletes it. */
void lp_json_write_line(FILE *out, cJSON *item);

#endif
