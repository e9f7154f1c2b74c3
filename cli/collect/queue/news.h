/* news.h: what the items about failures and Lua states own. */
#ifndef LP_COLLECT_QUEUE_NEWS_H
#define LP_COLLECT_QUEUE_NEWS_H

#include <stdbool.h>

#include "src/model/event.h"
#include "src/wire/names.h"

#define LP_CUT_MARK "..."

struct lp_failure_news {
    struct lp_long_failure failure;
    uint32_t stack;
    char text[LP_MAX_MESSAGE + sizeof LP_CUT_MARK];
};

/* Where the name of a Lua state comes from. It gives way only to one that is later here. */
enum lp_vm_naming {
    LP_BY_NOTHING,
    LP_BY_LIBRARY, /* installed code, or a chunk that is no file */
    LP_BY_RUNNING, /* the user's code that it was seen in */
    LP_BY_LOADING, /* the user's code that it loaded */
    LP_BY_HOST
};

struct lp_vm_news {
    uint32_t key, heap; /* its lp_global_key, and its number in the process */
    enum lp_vm_naming naming;
    bool is_sure; /* it was open at the item's time; other news counts only for a known one */
    char name[LP_MAX_VM_NAME];
};

#endif
