#include "src/report/sites.h"

#include <ctype.h>
#include <string.h>

uint32_t lp_site_number(struct lp_sites *sites, const struct lp_wait *wait) {
    uint32_t number = lp_map_get(&sites->numbers, lp_site_of(wait));
    if (!number) {
        number = (uint32_t)LP_MAX(sites->all.count, 1);
        *lp_site_at(sites, number) =
            (struct lp_wait_site){lp_site_of(wait), wait->stack, lp_copy(wait->call), wait->kind};
        lp_map_put(&sites->numbers, lp_site_of(wait), number);
    }
    sites->all.items[number].is_input = wait->is_input;
    return number;
}

bool lp_site_is_idle(const struct lp_sites *sites, uint64_t key) {
    uint32_t number = lp_map_get(&sites->numbers, key);
    return number && sites->all.items[number].is_idle;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool lp_is_reading(const struct lp_wait *wait) {
    return wait->kind == LP_KIND_IO ? strstr(wait->call, "read") || starts_with(wait->call, "recv")
                                    : wait->kind == LP_KIND_POLL && wait->target[0];
}

/* Lua that waits for one descriptor is reading it, unless that is a device or a local server. */
static enum lp_fitness fitness_of_reading(const struct lp_wait *wait) {
    const char *target = wait->target;
    bool is_file = target[0] == '/' && wait->kind == LP_KIND_IO && !starts_with(target, "/dev/") &&
                   !starts_with(wait->call, "recv");
    if (is_file) return LP_NEVER_IDLE;
    if (!wait->stack || starts_with(target, "anon_inode:")) return LP_IDLE_FOR_ONE;
    bool is_remote = isdigit((unsigned char)target[0]) || target[0] == '[';
    return is_remote || starts_with(target, "pipe:") ? LP_NEVER_IDLE : LP_IDLE_IF_STEADY;
}

/* By the FFI, or by a function that says so; and not to read within some other function. */
static bool is_asked_to_poll(const struct lp_names *names, uint32_t stack) {
    const struct lp_function *innermost =
        lp_function_of(names, lp_frame_of(names, stack)->function);
    return stack &&
           (innermost->origin < LP_FROM_C || strstr(lp_text_of(names, innermost->name), "poll"));
}

enum lp_fitness lp_fitness_of(const struct lp_names *names, const struct lp_wait *wait) {
    const char *call = wait->call;
    if (wait->is_input) return LP_NEVER_IDLE;
    switch (wait->kind) {
    case LP_KIND_EPOLL: return LP_IDLE_FOR_MANY;
    case LP_KIND_POLL:
        return !wait->target[0] || is_asked_to_poll(names, wait->stack) ? LP_IDLE_FOR_MANY
                                                                        : fitness_of_reading(wait);
    case LP_KIND_SLEEP: return LP_IDLE_FOR_TIME;
    case LP_KIND_LOCK:
        return strstr(call, "lock") && !strstr(call, "clockwait") ? LP_NEVER_IDLE
               : strstr(call, "join")                             ? LP_NEVER_IDLE
                                                                  : LP_IDLE_FOR_TIME;
    case LP_KIND_IO:
        if (strcmp(call, "accept") == 0 || strcmp(call, "recvfrom") == 0) return LP_IDLE_FOR_ONE;
        return lp_is_reading(wait) ? fitness_of_reading(wait) : LP_NEVER_IDLE;
    case LP_KIND_OTHER: return wait->stack ? LP_IDLE_IF_STEADY : LP_IDLE_FOR_ONE;
    default: return LP_NEVER_IDLE;
    }
}

void lp_sites_free(struct lp_sites *sites) {
    LP_EACH (site, sites->all) free(site->call);
    free(sites->all.items);
    lp_map_free(&sites->numbers);
}
