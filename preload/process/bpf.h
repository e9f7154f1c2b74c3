/* bpf.h: what a seccomp filter would do about a system call, whatever its arguments. */
#ifndef LP_PRELOAD_PROCESS_BPF_H
#define LP_PRELOAD_PROCESS_BPF_H

#include "src/lua/memory.h"

/* From the mildest to the worst. */
enum lp_bpf_verdict { LP_ALLOWS, LP_MAY_REFUSE, LP_MAY_KILL };

/* `filter` is the address of a struct sock_fprog. One that cannot be read or followed may kill. */
enum lp_bpf_verdict lp_bpf_run(struct lp_memory *memory, uint64_t filter, long number);

#endif
