/* names.h: the long records that tell why a coroutine failed, and whose code is running. */
#ifndef LP_WIRE_NAMES_H
#define LP_WIRE_NAMES_H

#include <stdint.h>

#define LP_MAX_MESSAGE 240 /* longer ones are cut; it counts the NUL */

/* What the value of an error is. */
enum lp_error_form {
    LP_ERROR_MESSAGE,  /* a string, or a table that holds one as its message */
    LP_ERROR_DATA,     /* a number, or a table of which some fields are written out */
    LP_ERROR_TABLE,    /* any other table that is not empty */
    LP_ERROR_USERDATA, /* or anything else that cannot be read */
    LP_ERROR_EMPTY,    /* it can say nothing: nil, a boolean, a function, an empty table */
    LP_ERROR_REPEATED, /* the table of this thread's last record, which is not read again */
    LP_ERROR_FORMS
};

/* Comes just before a FAIL. Text: the value, in words. */
struct lp_long_failure {
    uint64_t state;
    uint64_t object; /* the address of a table or a userdata, or 0 */
    uint16_t stack;  /* a place */
    uint8_t form, is_cut;
};

#define LP_SCRIPT_IS_SERVICE (-1) /* as `defined`: the text is the host's name for the state */

/* A state has loaded some code. Text: its chunk name. */
struct lp_long_script {
    uint64_t global; /* tagged */
    int32_t defined; /* 0 unless it is a function that was dumped from the middle of that chunk */
};

#endif
