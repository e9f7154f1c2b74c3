#include "cli/process/sources.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#define SETTLING_US 30000 /* a newer file is always read again */

/* As when a process ends just as its file is opened through /proc. */
TEST(a_file_that_would_not_open_is_tried_again) {
    char chunk[] = "@/tmp/luaprof-source-XXXXXX";
    int fd = mkstemp(chunk + 1);
    ck_assert_int_gt(dprintf(fd, "local function link() end\n"), 0);
    close(fd);
    usleep(SETTLING_US);
    struct lp_clue clue = {LP_CLUE_NO_MORE};
    struct lp_loaded_function function = {1, 1, 0, &clue, 1};
    lp_take_fingerprint(&function);
    struct lp_sources sources = {0};
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);

    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    struct lp_choice first =
        lp_sources_find(&sources, (struct lp_whereabouts){getpid(), ""}, chunk, &function).choice;
    setrlimit(RLIMIT_NOFILE, &limit);
    struct lp_choice second =
        lp_sources_find(&sources, (struct lp_whereabouts){0, ""}, chunk, &function).choice;
    unlink(chunk + 1);

    ck_assert_ptr_null(first.edition);
    ck_assert_int_eq(second.likeness, LP_SAME_FUNCTION);
    ck_assert_uint_eq(second.name.length, 4);
    ck_assert_mem_eq(second.name.text, "link", 4);
    lp_sources_free(&sources);
}
