/* statemap_file.h: reads statemap JSON, whoever wrote it.
 *
 * It takes more than the reference renderer does: a byte-order mark, times and entities as
 * numbers, commas or an array around the objects, and members that it does not know.
 */
#ifndef LP_VIEW_STATEMAP_FILE_H
#define LP_VIEW_STATEMAP_FILE_H

#include "src/base/json.h"
#include "src/model/names.h"

#define LP_MAX_STATES 256
#define LP_MAX_ENTITIES 1000000
#define LP_MAX_OBJECT_MB 4 /* parsed, one may take forty times that */
#define LP_MAX_STATEMAP_GB 2

struct lp_datum {
    uint64_t time;
    uint32_t state, tag; /* the tag is a text, or 0 */
};

struct lp_entity {
    uint32_t name, description; /* texts */
    LP_ARRAY(struct lp_datum) data;
};

struct lp_statemap_file {
    struct lp_names names;
    uint64_t start; /* nanoseconds since 1970 */
    uint64_t end;   /* the latest datum's time */
    uint32_t title, host;
    struct {
        uint32_t name, colour;
    } states[LP_MAX_STATES];
    uint32_t state_count;
    LP_ARRAY(struct lp_entity) entities; /* in order of first mention */
    struct lp_map entity_index;          /* a name to its place plus 1 */
    struct lp_map tag_notes;             /* a state and a tag to the text of their definition */
};

/* Returns NULL, or "line N: the cause" for the caller to free. Free the file either way.
 * `progress` is as in lp_recording. */
char *lp_statemap_parse(struct lp_statemap_file *file, const char *text, size_t size,
                        void (*progress)(double part));

void lp_statemap_file_free(struct lp_statemap_file *file);

#endif
