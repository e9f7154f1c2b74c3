/* statemap.c: a statemap's text, through to the viewer's sheet. */
#include <unistd.h>

#include "src/export/formats.h"
#include "src/view/foreign.h"
#include "tests/fuzz/fuzz.h"

static void write_sheet(const struct lp_statemap_file *file, struct lp_window window,
                        uint64_t pieces) {
    struct lp_sheet sheet;
    lp_sheet_init(&sheet, "fuzz.json", 0);
    lp_sheet_of_statemap(&sheet, file, window, pieces);
    lp_sheet_write(&sheet, nowhere);
}

static void take(const uint8_t *bytes, size_t size) {
    struct lp_statemap_file file;
    char *problem = lp_statemap_parse(&file, (const char *)bytes, size, NULL);
    if (!problem) {
        write_sheet(&file, LP_WHOLE, LP_FOREIGN_PIECES);
        write_sheet(&file, (struct lp_window){file.end / 4, file.end / 2 + 1}, 1 + size % 8);
    }
    free(problem);
    lp_statemap_file_free(&file);
}

static void sow(void) {
    struct lp_recording recording = sample_recording();
    struct lp_export job = {lp_export_formats, &recording, LP_WHOLE};
    char *text;
    size_t size;
    FILE *out = lp_must(open_memstream(&text, &size));
    REQUIRE(!lp_export_read(&job) && !lp_export_write(&job, out) && fclose(out) == 0);
    add_seed(text, size);
    free(text);
    lp_export_free(&job);
    close(recording.fd);
    add_text_seed(
        "\xef\xbb\xbf[{\"start\": [1, 2], \"title\": 3, \"states\": {\"a\": {\"value\": 0,"
        " \"color\": \"red\"}, \"\": {\"value\": \"1\"}}},\r\n"
        "{\"tag\": \"t\", \"state\": 1, \"why\": [null]},\n"
        "{\"entity\": 5, \"description\": \"\\u00e9\"}, {\"event\": 1},\n"
        "{\"time\": 1e3, \"entity\": 5, \"state\": 1, \"tag\": \"t\"},\n"
        "{\"time\": \"2000\", \"entity\": \"5\", \"state\": 0},\n"
        "{\"time\": 4611686018427387903, \"entity\": \"1/co2\", \"state\": 0}]");
}

const struct target statemap_target = {"statemap", take, sow};
