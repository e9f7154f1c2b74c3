/* target.h: one process, from the first attempt to attach to it until the detach. */
#ifndef LP_ATTACH_TARGET_H
#define LP_ATTACH_TARGET_H

#include "cli/attach/objects.h"
#include "cli/collect/join.h"

enum lp_target_state {
    LP_TARGET_NEW,
    LP_TARGET_OUTSIDE, /* watched from outside; `next_attempt` says whether for good */
    LP_TARGET_HOOKED,
    LP_TARGET_REFUSED, /* see `problem` */
};

/* What all targets share. */
struct lp_attaching {
    struct lp_collector *collector;
    char *library;
    bool inject; /* despite a seccomp filter */
};

struct lp_target {
    pid_t pid;
    char name[17];
    enum lp_target_state state;
    bool is_descendant; /* it was not asked for by itself */
    char *problem;
    char *warning; /* that it is watched from outside, or NULL */
    int memory;    /* /proc/PID/mem, whose lock keeps a second luaprof out */
    struct lp_objects *objects;
    struct lp_inspection inspection;
    bool has_lasting_inspection;
    struct lp_shared_pool *pool;          /* NULL if it was forked with its parent's */
    uint64_t first_attempt, next_attempt; /* monotonic times */
    unsigned attempts, turns;
    struct lp_map unsafe_sleeps; /* places where a sleeping thread was refused */
};

/* The state is LP_TARGET_NEW or LP_TARGET_REFUSED. */
struct lp_target lp_target_open(pid_t pid);

/* Makes an attempt to attach if one is due. That may pause the process, briefly. */
void lp_target_advance(struct lp_target *target, const struct lp_attaching *attaching);

/* Whether the process has ended, or has called exec. */
bool lp_target_is_over(const struct lp_target *target);

/* Whether it was forked from a process that we have hooked. If so, it counts as hooked. */
bool lp_target_inherits(struct lp_target *target, const struct lp_collector *collector);

/* Undoes the hooks, if it has any. Complains if it cannot. */
void lp_target_detach(struct lp_target *target);

void lp_target_close(struct lp_target *target);

#endif
