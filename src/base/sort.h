/* sort.h: qsort and qsort_r that keep equal items in their order, for a build with musl. */
#ifndef LP_BASE_SORT_H
#define LP_BASE_SORT_H

#include <stddef.h>

void lp_stable_sort(void *items, size_t count, size_t size,
                    int (*compare)(const void *, const void *));
void lp_stable_sort_r(void *items, size_t count, size_t size,
                      int (*compare)(const void *, const void *, void *), void *data);

#endif
