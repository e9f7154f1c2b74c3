/* checks.h: the parts of `luaprof doctor`. Each prints its findings on standard output. */
#ifndef LP_DOCTOR_CHECKS_H
#define LP_DOCTOR_CHECKS_H

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/alloc.h"

void lp_check_machine(void);
void lp_check_program(const char *path);
void lp_check_process(pid_t pid);

void lp_check_heading(const char *format, ...) LP_PRINTF(1, 2);

/* One line: "ok", or "GAP" with a text that gives the remedy. */
void lp_check_result(bool ok, const char *topic, const char *format, ...) LP_PRINTF(3, 4);

/* Whether this system lets a process write to its own code. */
bool lp_may_write_code(void);

/* 0, or the errno with which the kernel refuses to let us read a process's memory. */
int lp_memory_refusal(pid_t pid);

#endif
