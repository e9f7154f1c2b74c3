#include "src/report/summary_zones.h"

#include "src/base/text.h"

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

void lp_summarise_zones(const struct lp_report *report, size_t rows, struct lp_screen screen,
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
