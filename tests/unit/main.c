/* main.c: runs the tests that have added themselves. */
#include <stdio.h>

#include "tests/unit/unit.h"

#define HANG_SECONDS 120

static SRunner *runner;

/* The tests of one file add themselves one after another. */
void unit_add(const char *file, const TTest *test, int runs) {
    static char names[64][32];
    static size_t count;
    static TCase *tests;
    char name[sizeof *names];
    file = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(file, "."), file);
    if (!runner) runner = srunner_create(NULL);
    if (!count || strcmp(name, names[count - 1]) != 0) {
        if (count == LP_COUNT(names)) abort();
        const char *kept = memcpy(names[count++], name, sizeof name);
        Suite *suite = suite_create(kept);
        tests = tcase_create(kept);
        tcase_set_timeout(tests, HANG_SECONDS);
        suite_add_tcase(suite, tests);
        srunner_add_suite(runner, suite);
    }
    tcase_add_loop_test(tests, test, 0, runs);
}

int main(void) {
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    printf("%d passed, %d failed\n", run - failed, failed);
    return failed || !run;
}
