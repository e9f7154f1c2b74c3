/* budget.c: a budget's text, which then judges a recording, and must read back once written. */
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct lp_budget *budget) {
    struct lp_budget again;
    char *text = lp_budget_text(budget), *problem = lp_budget_read(&again, text, strlen(text));
    if (problem) fprintf(stderr, "%s\n", problem);
    REQUIRE(!problem && again.entries.count == budget->entries.count);
    lp_budget_free(&again);
    free(text);
}

static void take(const uint8_t *bytes, size_t size) {
    static struct lp_recording recording;
    struct lp_budget budget;
    char *text = memcpy(lp_alloc(size + 1), bytes, size);
    char *problem = lp_budget_read(&budget, text, size);
    if (!recording.fd) recording = sample_recording();
    if (!problem) {
        require_round_trip(&budget);
        try_budget(&recording, &budget);
    }
    free(problem);
    lp_budget_free(&budget);
    free(text);
}

static void sow(void) {
    static const char utf16[] = "\xff\xfe{\0\"\0m\0a\0x\0_\0c\0p\0u\0\"\0:\0"
                                "0\0}";
    add_seed(utf16, sizeof utf16);
    add_text_seed("\xef\xbb\xbf{\"max_stall\": \"1.5ms\", \"max_leaked\": 0, \"max_failed\": 0}");
    add_text_seed(
        "{\"max_cpu\": \"2s\",\r\n\"coroutines\": [{\"match\": \"s*\", \"max_resumes\": 2,"
        " \"max_blocked\": \"1us\", \"max_cpu_percent\": 1.5, \"optional\": true}]}");
    add_text_seed("{\"max_instructions\": 9, \"functions\": [{\"match\": \"app.lua:1\", "
                  "\"max_cpu\": \"1ns\"}, {\"match\": \"serve [a]pp.lua\", \"max_blocked\": 0}]}");
}

const struct target budget_target = {"budget", take, sow};
