#include <stdio.h>

#include "preload/core/name_key.h"
#include "src/wire/records.h"
#include "tests/unit/unit.h"

static const struct {
    const char *before, *after;
} families[] = {{"", ""},
                {"z", ""},
                {"zone", ""},
                {"", "_job"},
                {"update ", " physics"},
                {"a name that is longer than two steps ", ""},
                {"", " comes first in a long name"}};

/* Names that share a place evict each other. */
TEST_EACH(like_names_spread_over_the_cache, LP_COUNT(families)) {
    bool taken[LP_CACHE_PLACES] = {false};
    int places = 0;
    for (int number = 0; number < 200; number++) {
        char name[64];
        int length =
            snprintf(name, sizeof name, "%s%d%s", families[_i].before, number, families[_i].after);
        size_t place = lp_name_place(lp_name_key(name, (size_t)length));
        places += !taken[place];
        taken[place] = true;
    }
    ck_assert_int_gt(places, 160);
}
