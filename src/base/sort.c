#include "src/base/sort.h"

#include <string.h>

#include "src/base/alloc.h"

struct merge_sort {
    size_t size;
    int (*compare)(const void *, const void *, void *);
    void *data;
    char *spare; /* for half of the items */
};

static void merge_sort(const struct merge_sort *sort, char *items, size_t count) {
    size_t size = sort->size, half = count / 2 * size;
    if (count < 2) return;
    merge_sort(sort, items, count / 2);
    merge_sort(sort, items + half, count - count / 2);
    const char *left = memcpy(sort->spare, items, half), *right = items + half;
    const char *end = items + count * size;
    for (; left < sort->spare + half; items += size) {
        const char **next =
            right < end && sort->compare(left, right, sort->data) > 0 ? &right : &left;
        memcpy(items, *next, size);
        *next += size;
    }
}

void lp_stable_sort_r(void *items, size_t count, size_t size,
                      int (*compare)(const void *, const void *, void *), void *data) {
    struct merge_sort sort = {size, compare, data, lp_alloc((count / 2 + 1) * size)};
    merge_sort(&sort, items, count);
    free(sort.spare);
}

static int compare_without_data(const void *a, const void *b, void *compare) {
    return (*(int (**)(const void *, const void *))compare)(a, b);
}

void lp_stable_sort(void *items, size_t count, size_t size,
                    int (*compare)(const void *, const void *)) {
    lp_stable_sort_r(items, count, size, compare_without_data, (void *)&compare);
}
