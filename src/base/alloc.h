/* alloc.h: allocation that does not return on failure. Never for the target. */
#ifndef LP_BASE_ALLOC_H
#define LP_BASE_ALLOC_H

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define LP_COUNT(array) (sizeof(array) / sizeof *(array))
/* These two may evaluate an argument twice. */
#define LP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define LP_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Called when memory runs out. If it is unset or returns, the process aborts. */
extern void (*lp_out_of_memory)(void);

/* Returns `pointer`, which must not be NULL. */
void *lp_must(void *pointer) __attribute__((returns_nonnull));

void *lp_alloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
char *lp_copy(const char *text) __attribute__((returns_nonnull));
char *lp_format(const char *format, ...) LP_PRINTF(1, 2) __attribute__((returns_nonnull));
char *lp_vformat(const char *format, va_list arguments) LP_PRINTF(1, 0);

/* Returns `text` with more at its end, and frees the old one. That may be NULL. */
char *lp_add_text(char *text, const char *format, ...) LP_PRINTF(2, 3);

/* A growing array. Start it zeroed, and free `items`. */
#define LP_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Returns `items` with room for `wanted`, zeroed from `*count` to there, and sets `*count`. */
void *lp_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t size)
    __attribute__((returns_nonnull));

/* The address of item `index`. The array grows to include it, with zeroed items. */
#define LP_AT(array, index)                                                                        \
    (__extension__({                                                                               \
        size_t lp_index = (index);                                                                 \
        if (__builtin_expect(lp_index >= (array).count, 0))                                        \
            (array).items = lp_extend((array).items, &(array).count, &(array).capacity,            \
                                      lp_index + 1, sizeof(__typeof__((array).items[0])));         \
        &(array).items[lp_index];                                                                  \
    }))

#define LP_APPEND(array) LP_AT(array, (array).count)

#define LP_EACH(item, array)                                                                       \
    for (__typeof__(*(array).items) *item = (array).items;                                         \
         (array).count && item < (array).items + (array).count; item++)

#define LP_SORT(array, compare)                                                                    \
    ((array).count                                                                                 \
         ? qsort((array).items, (array).count, sizeof(__typeof__((array).items[0])), compare)      \
         : (void)0)

/* For comparison functions: sorts the larger first. */
#define LP_DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

#endif
