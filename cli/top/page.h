/* page.h: what `top` puts where on the screen, and the keys that change it. */
#ifndef LP_TOP_PAGE_H
#define LP_TOP_PAGE_H

#include <sys/types.h>

#include "cli/top/panels.h"

/* Start it zeroed. */
struct lp_page {
    struct lp_scene scene;
    const char *name;
    pid_t pid;
    bool is_paused;
    int view;   /* 0 for all panels; then each alone, then the warnings */
    int scroll; /* in the other views, the first row that is shown */
    int room;   /* and how many were */
};

/* Other keys than the page's are ignored. */
void lp_page_press(struct lp_page *page, int key);

void lp_page_draw(struct lp_page *page);

#endif
