/* panels.h: the tables of `top`, as text. */
#ifndef LP_TOP_PANELS_H
#define LP_TOP_PANELS_H

#include "cli/top/terminal.h"
#include "src/report/recent.h"

#define LP_PANEL_COLUMNS 8

enum lp_panel_kind {
    LP_STALL_PANEL,
    LP_GROUP_PANEL,
    LP_FUNCTION_PANEL,
    LP_THREAD_PANEL,
    LP_REQUEST_PANEL,
    LP_PROCESS_PANEL,
    LP_PANELS
};

/* All that the panels tell of. */
struct lp_scene {
    struct lp_glance glance;
    const struct lp_run *run;
    struct lp_lens *lens;
    uint64_t stall_threshold;
    enum lp_order order;
    bool with_callees;
};

/* The first column is a name, and those with a width are figures. A last without one is a remark.
 */
struct lp_column {
    const char *heading;
    int width;
};

struct lp_panel {
    struct lp_column columns[LP_PANEL_COLUMNS + 1]; /* ends in one without a heading */
    size_t count;                                   /* of rows */
    int sorted_by;                                  /* a column, or 0 */
    char if_empty[80];
    /* Gives a row's cells, for the caller to free. */
    enum lp_style (*fill)(const struct lp_scene *scene, size_t row, char **cells);
};

struct lp_panel lp_panel_of(const struct lp_scene *scene, enum lp_panel_kind kind);

/* The totals of threads, of coroutines and of memory: a line each, for the caller to free. */
char *lp_threads_line(const struct lp_scene *scene);
char *lp_coroutines_line(const struct lp_scene *scene);
char *lp_memory_line(const struct lp_scene *scene);

#endif
