/* main.c: picks the command. */
#include <string.h>
#include <unistd.h>

#include "cli/io/message.h"
#include "cli/options/options.h"

static const struct lp_command *const commands[] = {
    &lp_run_command,   &lp_attach_command,  &lp_top_command,   &lp_report_command,
    &lp_view_command,  &lp_export_command,  &lp_dump_command,  &lp_heap_command,
    &lp_check_command, &lp_compare_command, &lp_doctor_command};

static void print_usage(FILE *out) {
    fputs("Usage: luaprof COMMAND [OPTION...] [ARG...]\n\n"
          "Finds why an unmodified Lua program is slow, stalls, or grows in memory.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < LP_COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->purpose);
    fputs("\nStart with:  luaprof run -- lua5.4 app.lua\n"
          "For more:    luaprof COMMAND --help, luaprof --version, man luaprof\n",
          out);
}

static void out_of_memory(void) {
    fputs("luaprof: out of memory\n", stderr);
    _exit(lp_failure_status);
}

static int run(const struct lp_command *command, int count, char **arguments) {
    static struct lp_options options;
    if (command->groups & LP_RUN_OPTIONS) lp_failure_status = LP_EXIT_RUN;
    lp_parse_options(command, count, arguments, &options);
    return command->run(&options);
}

int main(int count, char **arguments) {
    lp_out_of_memory = out_of_memory;
    if (count < 2) {
        print_usage(stderr);
        return LP_EXIT_USAGE;
    }
    const char *word = arguments[1];
    bool helps = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    for (size_t i = 0; i < LP_COUNT(commands); i++) {
        if (strcmp(word, commands[i]->name) == 0) return run(commands[i], count - 1, arguments + 1);
        if (helps && count > 2 && strcmp(arguments[2], commands[i]->name) == 0)
            return run(commands[i], 2, (char *[]){arguments[2], "--help", NULL});
    }
    if (helps)
        print_usage(stdout);
    else if (strcmp(word, "--version") == 0)
        puts("luaprof " PACKAGE_VERSION);
    else
        lp_fail(
            "'%s' is not a command; to profile a program, write 'luaprof run -- PROGRAM', or see "
            "'luaprof --help'",
            word);
    lp_finish_output();
    return 0;
}
