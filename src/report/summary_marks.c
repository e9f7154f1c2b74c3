#include "src/report/summary_marks.h"

#include "src/base/text.h"

#define INDENT 9
#define MOST_COUNTERS 6

/* The wall time from which `rows` zones are left. None is longer than the one around it. */
static uint64_t least_shown(const struct lp_zones *zones, size_t rows) {
    uint64_t low = 0, high = UINT64_MAX / 2;
    while (low < high) {
        uint64_t middle = low + (high - low + 1) / 2;
        size_t count = 0;
        LP_EACH (zone, zones->list) count += zone->wall.total_ns >= middle;
        if (count >= rows)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void print_zones(const struct lp_report *report, size_t rows, struct lp_screen screen,
                        FILE *out) {
    const struct lp_names *names = &report->model.names;
    struct lp_table table = {.alignment = "lrrrr"};
    size_t all = report->zones.list.count;
    uint64_t least = least_shown(&report->zones, rows);
    if (!all) return;
    lp_table_take(&table, rows < all ? lp_format("ZONE (%zu of %s)", rows, lp_show_count(all).text)
                                     : lp_copy("ZONE"));
    for (const char *const *heading = (const char *[]){"COUNT", "WALL", "CPU", "LONGEST", NULL};
         *heading; heading++)
        lp_table_add(&table, *heading);
    LP_EACH (zone, report->zones.list) {
        if (zone->wall.total_ns < least) continue;
        if (!rows--) break;
        int depth = (int)lp_frame_of(names, zone->path)->depth - 1;
        lp_table_take(&table, lp_format("%*s%s%s", 2 * depth, "", lp_zone_name(names, zone->path),
                                        zone->on_gpu && !depth ? " (GPU)" : ""));
        lp_table_add(&table, lp_show_count(zone->wall.count).text);
        lp_table_add(&table, lp_show_time(zone->wall.total_ns).text);
        lp_table_add(&table, zone->on_gpu ? "-" : lp_show_time(zone->cpu_ns).text);
        lp_table_add(&table, lp_show_time(zone->wall.max_ns).text);
    }
    fputc('\n', out);
    lp_table_print(&table, screen, out);
}

static char *frames_line(const struct lp_frame_times *frames) {
    if (!frames->count) return NULL;
    return lp_format(
        "%s · median %s · 99th percentile %s · worst %s, at %s", lp_show_count(frames->count).text,
        lp_show_time(lp_frame_percentile(frames, 50)).text,
        lp_show_time(lp_frame_percentile(frames, 99)).text, lp_show_time(frames->max_ns).text,
        lp_show_time(frames->worst_end - LP_MIN(frames->max_ns, frames->worst_end)).text);
}

static char *counters_line(const struct lp_marks *marks) {
    char *line = NULL;
    size_t shown = 0;
    LP_EACH (counter, marks->counters) {
        if (lp_counter_is_heap(counter->name) || shown++ >= MOST_COUNTERS) continue;
        char *longer = lp_format("%s%s%s %.10g", line ? line : "", line ? " · " : "", counter->name,
                                 counter->last);
        free(line);
        line = longer;
    }
    return line;
}

static char *log_line(const struct lp_marks *marks) {
    uint64_t count = marks->log.count + marks->log_dropped;
    if (!marks->log.count) return NULL;
    const char *last = marks->log.items[marks->log.count - 1].text;
    return count == 1 ? lp_copy(last)
                      : lp_format("%s lines, the last: %s", lp_show_count(count).text, last);
}

void lp_summarise_marks(const struct lp_report *report, size_t rows, struct lp_screen screen,
                        FILE *out) {
    static const char *const labels[] = {"FRAMES   ", "COUNTERS ", "LOG      "};
    char *lines[] = {frames_line(&report->marks.frames), counters_line(&report->marks),
                     log_line(&report->marks)};
    if (lines[0] || lines[1] || lines[2]) fputc('\n', out);
    for (size_t i = 0; i < LP_COUNT(lines); i++) {
        if (!lines[i]) continue;
        lp_print_styled(out, screen, LP_BOLD, labels[i]);
        lp_print_cut(out, screen, INDENT, lines[i]);
        free(lines[i]);
    }
    print_zones(report, rows, screen, out);
}
