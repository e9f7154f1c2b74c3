#include "cli/native/unwind.h"

#include <string.h>

static void add_frame(struct lp_unwinding *unwinding, bool has_called) {
    struct lp_native_frame *frame = &unwinding->frames[unwinding->count++];
    frame->address = frame->registers[LP_PC] - has_called;
    frame->spot = lp_space_spot(unwinding->space, unwinding->elves, frame->address, has_called);
}

void lp_unwind_begin(struct lp_unwinding *unwinding, const uint64_t registers[LP_REGISTERS]) {
    lp_elves_trim(unwinding->elves);
    memcpy(unwinding->frames[0].registers, registers, sizeof unwinding->frames[0].registers);
    unwinding->count = 0;
    add_frame(unwinding, false);
}

static bool follow(struct lp_unwinding *unwinding, const struct lp_unwind_rule *rule) {
    struct lp_native_frame *last = &unwinding->frames[unwinding->count - 1];
    if (unwinding->count == LP_MAX_NATIVE_FRAMES ||
        !lp_rule_follow(rule, &unwinding->stack, last->registers, last[1].registers) ||
        !last[1].registers[LP_PC])
        return false;
    add_frame(unwinding, rule->kind == LP_RULE_CALLED);
    return true;
}

bool lp_unwind_step(struct lp_unwinding *unwinding) {
    const struct lp_code_spot *spot = unwinding->frames[unwinding->count - 1].spot;
    return spot && follow(unwinding, &spot->rule);
}

bool lp_unwind_bare_call(struct lp_unwinding *unwinding) {
    struct lp_unwind_rule rule = lp_rule_at_entry();
    return follow(unwinding, &rule);
}

bool lp_unwind_is_whole(const struct lp_unwinding *unwinding) {
    const struct lp_code_spot *spot = unwinding->frames[unwinding->count - 1].spot;
    return spot && spot->rule.kind == LP_RULE_OUTERMOST;
}
