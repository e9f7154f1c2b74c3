/* message.h: what luaprof itself says, and how it ends. Only cli/ exits. */
#ifndef LP_CLI_MESSAGE_H
#define LP_CLI_MESSAGE_H

#include "src/report/table.h"

enum lp_exit {
    LP_EXIT_BROKEN = 1, /* a budget is broken, or there is a regression */
    LP_EXIT_USAGE = 2,  /* bad usage or input */
    LP_EXIT_NO_VERDICT = 3,
    LP_EXIT_RUN = 125, /* `run` itself failed; the lower statuses are its command's */
    LP_EXIT_CANNOT_EXECUTE = 126,
    LP_EXIT_NOT_FOUND = 127,
};

/* The status with which lp_fail exits. */
extern enum lp_exit lp_failure_status;

/* One line on standard error, after "luaprof: ". */
void lp_complain(const char *format, ...) LP_PRINTF(1, 2);
_Noreturn void lp_fail(const char *format, ...) LP_PRINTF(1, 2);

/* Colour only on a terminal, and without NO_COLOR. */
struct lp_screen lp_screen_of(FILE *stream);

/* Fails if anything written to standard output was lost. */
void lp_finish_output(void);

/* Flushes a stream, and returns the errno of a write to it that has failed, or 0. */
int lp_flush_error(FILE *stream);

#endif
