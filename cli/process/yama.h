/* yama.h: the security module that limits who may trace a process, or read its memory. */
#ifndef LP_PROCESS_YAMA_H
#define LP_PROCESS_YAMA_H

#include <stdbool.h>

/* The values of kernel.yama.ptrace_scope, by who may. */
enum lp_yama { LP_YAMA_OWNER, LP_YAMA_ANCESTORS, LP_YAMA_CAPABLE, LP_YAMA_NOBODY };

enum lp_yama lp_yama_scope(void);

/* Whether we have a capability, such as CAP_SYS_PTRACE. */
bool lp_has_capability(int capability);

/* If Yama keeps us even from our own children, sentences that say so and what to do; else NULL. */
const char *lp_yama_advice(void);

#endif
