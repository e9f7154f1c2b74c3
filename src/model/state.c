#include "src/model/state.h"

#include <string.h>

const struct lp_state_info lp_states[LP_STATE_COUNT] = {
    [LP_ON_CPU] = {"on-cpu", "#DAF7A6", "#009E73", "#1FB88C"},
    [LP_WAITING] = {"off-cpu-waiting", "#f9f9f9", "#A8B1BB", "#545D68"},
    [LP_FUTEX] = {"off-cpu-futex", "#f0f0f0", "#CC79A7", "#CC79A7"},
    [LP_IO] = {"off-cpu-io", "#FFC300", "#E69F00", "#E69F00"},
    [LP_BLOCKED] = {"off-cpu-blocked", "#C70039", "#D55E00", "#D55E00"},
    [LP_DEAD] = {"off-cpu-dead", "#581845", "", ""},
    [LP_RUNNABLE] = {"off-cpu-runnable", "#FF5733", "#F0E442", "#F0E442"},
    [LP_SUSPENDED] = {"suspended", "#D6E6F5", "#D3E8F7", "#17334A"},
    [LP_RESUMING] = {"resuming", "#6FA8DC", "#0072B2", "#56B4E9"},
    [LP_FAILED] = {"failed", "#000000", "#000000", "#FFFFFF"},
    [LP_UNKNOWN] = {"unknown", "#999999", "#777777", "#8B949E"},
};

const struct lp_state_info *lp_state_named(const char *name) {
    for (int state = 0; state < LP_STATE_COUNT; state++)
        if (strcmp(lp_states[state].name, name) == 0) return &lp_states[state];
    return NULL;
}
