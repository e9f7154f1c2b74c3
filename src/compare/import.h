/* import.h: copies functions and stacks from one set of names into another. Stacks lose their
 * lines, which any edit moves. */
#ifndef LP_COMPARE_IMPORT_H
#define LP_COMPARE_IMPORT_H

#include "src/model/names.h"

/* So many lines of a function's source go with it, where they are known. */
#define LP_HEAD_LINES 12

/* Start it zeroed but for the names. A function may be given its counterpart beforehand. */
struct lp_import {
    const struct lp_names *from;
    struct lp_names *to;
    LP_ARRAY(uint32_t) functions, stacks; /* by id in `from`; 0 until copied */
};

uint32_t lp_import_function(struct lp_import *import, uint32_t function);
uint32_t lp_import_stack(struct lp_import *import, uint32_t stack);
void lp_import_free(struct lp_import *import);

#endif
