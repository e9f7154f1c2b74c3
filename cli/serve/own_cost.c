#include "cli/serve/own_cost.h"

#include <unistd.h>

#include "cli/process/procfs.h"
#include "src/serve/exposition.h"
#include "src/wire/stamp.h"

static const char *const parts[] = {"recorder", "server"};

static void write_cpu(const pid_t *pids, FILE *out) {
    struct lp_metric metric = lp_metric_begin(out, "own_cpu_seconds_total", LP_COUNTER,
                                              "CPU time of luaprof's two processes.");
    for (size_t i = 0; i < LP_COUNT(parts); i++) {
        clockid_t clock;
        if (clock_getcpuclockid(pids[i], &clock) == 0)
            lp_metric_put(metric, "process", parts[i], lp_seconds(lp_clock_ns(clock)));
    }
}

static void write_memory(const pid_t *pids, FILE *out) {
    struct lp_metric metric = lp_metric_begin(out, "own_resident_memory_bytes", LP_GAUGE,
                                              "Memory of luaprof's two processes.");
    for (size_t i = 0; i < LP_COUNT(parts); i++) {
        char text[128], *rest;
        if (!lp_read_file(text, sizeof text, "/proc/%d/statm", pids[i])) continue;
        (void)strtoull(text, &rest, 10);
        lp_metric_put(metric, "process", parts[i],
                      (double)strtoull(rest, NULL, 10) * getpagesize());
    }
}

void lp_write_own_cost(pid_t launcher, const struct lp_follower *follower, FILE *out) {
    const pid_t pids[] = {launcher, getpid()};
    write_cpu(pids, out);
    write_memory(pids, out);
    lp_metric_write(out, "own_recording_bytes", LP_GAUGE, "Size of the recording's file.",
                    (double)follower->recording.size);
    lp_metric_write(
        out, "own_restarts_total", LP_COUNTER,
        "Times that the server fell behind the recording, and reset all other counters.",
        (double)follower->restarts);
    lp_metric_put(lp_metric_begin(out, "build_info", LP_GAUGE, "The version of luaprof."),
                  "version", PACKAGE_VERSION, 1);
}
