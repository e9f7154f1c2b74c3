#include "preload/process/bpf.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "src/arch/processor.h"

#define MAX_STEPS (4 * BPF_MAXINSNS)
#define MAX_PATHS 32 /* waiting to be followed */

/* We run the filter on a system call's number. Where it tests anything else, such as an argument,
 * we follow both branches. */
struct branch {
    uint32_t at, value;
    bool known; /* the value */
};

struct run {
    uint32_t number;
    unsigned count;
    enum lp_bpf_verdict worst;
    struct branch paths[MAX_PATHS];
};

static bool holds(struct sock_filter test, uint32_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ: return value == test.k;
    case BPF_JGT: return value > test.k;
    case BPF_JGE: return value >= test.k;
    default: return value & test.k;
    }
}

static enum lp_bpf_verdict verdict_of(struct sock_filter step) {
    uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
    if (step.code != (BPF_RET | BPF_K)) return LP_MAY_KILL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) return LP_ALLOWS;
    return action == SECCOMP_RET_ERRNO ? LP_MAY_REFUSE : LP_MAY_KILL;
}

/* Takes the last path one step on. Returns false if there are too many paths. */
static bool advance(struct run *run, struct sock_filter step) {
    struct branch *path = &run->paths[run->count - 1];
    path->at++;
    if (BPF_CLASS(step.code) == BPF_RET) {
        run->count--;
        if (verdict_of(step) > run->worst) run->worst = verdict_of(step);
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
        path->known = step.code == (BPF_LD | BPF_W | BPF_ABS) &&
                      step.k <= offsetof(struct seccomp_data, arch);
        path->value = step.k ? LP_AUDIT_ARCH : run->number;
    } else if (BPF_OP(step.code) == BPF_JA) {
        path->at += step.k;
    } else if (path->known && BPF_SRC(step.code) == BPF_K) {
        path->at += holds(step, path->value) ? step.jt : step.jf;
    } else {
        if (run->count == MAX_PATHS) return false;
        run->paths[run->count++] = (struct branch){path->at + step.jt, path->value, path->known};
        path->at += step.jf;
    }
    return true;
}

enum lp_bpf_verdict lp_bpf_run(struct lp_memory *memory, uint64_t filter, long number) {
    uint64_t length = lp_peek(memory, filter + offsetof(struct sock_fprog, len), 2);
    uint64_t code = lp_peek(memory, filter + offsetof(struct sock_fprog, filter), 8);
    struct run run = {.number = (uint32_t)number, .count = 1};
    struct sock_filter step;
    for (int steps = 0; run.count && steps < MAX_STEPS; steps++) {
        uint64_t at = run.paths[run.count - 1].at;
        if (at >= length || !memory->read(memory, code + at * sizeof step, &step, sizeof step) ||
            !advance(&run, step))
            return LP_MAY_KILL;
    }
    return run.count ? LP_MAY_KILL : run.worst;
}
