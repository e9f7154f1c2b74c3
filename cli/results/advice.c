#include "cli/results/advice.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "src/base/text.h"
#include "src/report/next.h"
#include "src/wire/stamp.h"

static char *add_word(char *command, const char *word) {
    char *quoted = lp_shell_word(word);
    command = lp_add_text(command, " %s", quoted);
    free(quoted);
    return command;
}

static char *add_time(char *command, const char *option, uint64_t ns) {
    if (!ns) return command;
    return ns % LP_MS ? lp_add_text(command, " %s %" PRIu64 "ns", option, ns)
                      : lp_add_text(command, " %s %" PRIu64 "ms", option, ns / LP_MS);
}

static char *add_options(char *command, const struct lp_options *options, struct lp_window window) {
    command = add_time(command, "--stall", options->analysis.stall);
    for (char *const *glob = options->analysis.libraries; glob && *glob; glob++)
        command = add_word(add_word(command, "--library"), *glob);
    command = add_time(command, "--begin", window.begin);
    return add_time(command, "--duration",
                    window.end == UINT64_MAX ? 0 : window.end - window.begin);
}

void lp_print_advice(struct lp_report *report, const struct lp_options *options,
                     struct lp_window window, const char *path, struct lp_screen screen,
                     FILE *out) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return;
    char *command = add_options(lp_next_command(report), options, window);
    command = add_word(path[0] == '-' ? add_word(command, "--") : command, path);
    lp_print_styled(out, screen, LP_BOLD, "Next:");
    fputs(" luaprof ", out);
    lp_print_styled(out, screen, NULL, command);
    fputc('\n', out);
    free(command);
}
