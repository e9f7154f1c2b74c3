#include "cli/inspect/inspect.h"

#include <errno.h>

#include "cli/inspect/runtimes.h"
#include "cli/inspect/search.h"
#include "cli/process/procfs.h"

/* A process whose first thread has ended shows its memory only through the others. */
static int read_maps(struct lp_inspection *inspection) {
    int error = lp_maps_read(&inspection->maps, inspection->pid);
    if (error || inspection->maps.all.count) return error;
    pid_t *tids = lp_list_threads(inspection->pid);
    for (const pid_t *tid = tids; *tid && !inspection->maps.all.count; tid++)
        lp_maps_read(&inspection->maps, *tid);
    free(tids);
    return inspection->maps.all.count ? 0 : ESRCH;
}

int lp_inspection_open(struct lp_inspection *inspection, pid_t pid) {
    char byte;
    *inspection = (struct lp_inspection){.pid = pid};
    int error = read_maps(inspection);
    if (error) return error;
    inspection->reader = inspection->maps.pid;
    if (!lp_copy_from(inspection->reader, inspection->maps.all.items[0].start, &byte, 1) &&
        errno != EFAULT)
        return errno;
    inspection->remote = lp_alloc(sizeof *inspection->remote);
    lp_pages_init(&inspection->pages, inspection->reader);
    lp_find_runtimes(inspection);
    if (inspection->runtimes.count) lp_find_mains(inspection);
    return 0;
}

void lp_inspection_free(struct lp_inspection *inspection) {
    LP_EACH (runtime, inspection->runtimes) free(runtime->file);
    free(inspection->runtimes.items);
    free(inspection->states.items);
    free(inspection->mains.items);
    free(inspection->remote);
    lp_maps_free(&inspection->maps);
    lp_pages_release(&inspection->pages);
}
