/* input.h: the recording that a command reads. Every failure here ends the command. */
#ifndef LP_CLI_INPUT_H
#define LP_CLI_INPUT_H

#include "src/record/reader.h"

#define LP_RECORDING_SUFFIX ".luaprof"
#define LP_STATEMAP_SUFFIX ".json"

struct lp_input {
    char *path;
    struct lp_recording recording;
};

/* Opens the only operand, or without one the newest recording in the current folder. It may
 * be a pipe, and "-" is standard input. */
struct lp_input lp_input_open(char *const *operands);

/* Fails if `problem`, from a replay of the input, is not NULL. */
void lp_input_check(const struct lp_input *input, char *problem);

void lp_input_close(struct lp_input *input);

#endif
