#include "src/model/state.h"

const struct lp_state_info lp_states[LP_STATE_COUNT] = {
    [LP_ON_CPU] = {"on-cpu", "#DAF7A6"},
    [LP_WAITING] = {"off-cpu-waiting", "#f9f9f9"},
    [LP_FUTEX] = {"off-cpu-futex", "#f0f0f0"},
    [LP_IO] = {"off-cpu-io", "#FFC300"},
    [LP_BLOCKED] = {"off-cpu-blocked", "#C70039"},
    [LP_DEAD] = {"off-cpu-dead", "#581845"},
    [LP_RUNNABLE] = {"off-cpu-runnable", "#FF5733"},
    [LP_SUSPENDED] = {"suspended", "#D6E6F5"},
    [LP_RESUMING] = {"resuming", "#6FA8DC"},
    [LP_FAILED] = {"failed", "#000000"},
    [LP_UNKNOWN] = {"unknown", "#999999"},
};
