#include "cli/io/message.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "src/base/text.h"

#define PLAIN_WIDTH 110
#define NARROWEST 60

enum lp_exit lp_failure_status = LP_EXIT_USAGE;

LP_PRINTF(1, 0) static void say(const char *format, va_list arguments) {
    char *text = lp_vformat(format, arguments), *clean = lp_clean(text, LP_FOR_TERMINAL);
    fprintf(stderr, "luaprof: %s\n", clean);
    free(clean);
    free(text);
}

void lp_complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void lp_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(lp_failure_status);
}

struct lp_screen lp_screen_of(FILE *stream) {
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return (struct lp_screen){PLAIN_WIDTH, false};
    return (struct lp_screen){size.ws_col ? LP_MAX(size.ws_col, NARROWEST) : PLAIN_WIDTH,
                              !(no_colour && no_colour[0]) &&
                                  !(terminal && strcmp(terminal, "dumb") == 0)};
}

/* The errno of an earlier failure is long gone, so one more byte is tried. */
int lp_flush_error(FILE *stream) {
    if (fflush(stream) != 0) return errno;
    if (!ferror(stream)) return 0;
    return putc('\n', stream) == EOF || fflush(stream) != 0 ? errno : EIO;
}

void lp_finish_output(void) {
    int error = lp_flush_error(stdout);
    if (error) lp_fail("cannot write to standard output: %s", strerror(error));
}
