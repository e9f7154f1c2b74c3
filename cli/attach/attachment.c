#include "cli/attach/attachment.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/attach/access.h"
#include "cli/attach/halt.h"
#include "cli/attach/target.h"
#include "cli/inspect/family.h"
#include "cli/io/descriptors.h"
#include "cli/io/message.h"
#include "cli/launch/library.h"
#include "cli/process/procfs.h"
#include "src/wire/stamp.h"

#define NAME_LENGTH 15 /* that the kernel keeps */
#define TEND_INTERVAL (10 * LP_MS)
#define FAMILY_INTERVAL (40 * LP_MS) /* new ids wait as long, so brief processes are left alone */
#define SCAN_BUDGET 30    /* looking for a name takes one part in this many of the time */
#define FAMILY_BUDGET 200 /* and looking for descendants */
#define SLOWEST_SEARCH LP_SECOND
#define RESTART_GRACE (2 * LP_SECOND) /* for a process of the name to follow the last */
#define MAX_COMMAND 65536

struct lp_attachment {
    const struct lp_options *options;
    struct lp_attaching attaching;
    LP_ARRAY(struct lp_target) targets;
    struct lp_family family; /* has no members with --name or --no-children */
    pid_t first_pid;
    char first_name[NAME_LENGTH + 2];
    int signals, input;
    bool is_interrupted, has_outlived;
    size_t missed; /* processes that ended before they were attached to */
    uint64_t next_tending, next_scan;
    uint64_t last_alive; /* when a process was last being recorded; 0 if none has been */
};

static bool has_target(const struct lp_attachment *attachment, pid_t pid) {
    LP_EACH (target, attachment->targets)
        if (target->pid == pid) return true;
    return false;
}

static bool has_name(pid_t pid, const char *name) {
    struct lp_task_status status;
    return lp_task_status(pid, pid, &status) && status.state != 'Z' &&
           strncmp(status.name, name, NAME_LENGTH) == 0;
}

static void add_named(struct lp_attachment *attachment) {
    uint64_t began = lp_monotonic();
    pid_t *pids = lp_list_threads(0);
    for (const pid_t *pid = pids; *pid; pid++)
        if (*pid != getpid() && !has_target(attachment, *pid) &&
            has_name(*pid, attachment->options->name))
            *LP_APPEND(attachment->targets) = lp_target_open(*pid);
    free(pids);
    attachment->next_scan = lp_monotonic() + SCAN_BUDGET * (lp_monotonic() - began);
}

static void add_descendants(struct lp_attachment *attachment) {
    uint64_t began = lp_monotonic();
    pid_t *pids = lp_family_search(&attachment->family);
    for (const pid_t *pid = pids; *pid; pid++) {
        struct lp_target *target = LP_APPEND(attachment->targets);
        *target = lp_target_open(*pid);
        target->is_descendant = true;
    }
    free(pids);
    uint64_t now = lp_monotonic();
    attachment->next_scan = now + LP_MIN(FAMILY_BUDGET * (now - began), SLOWEST_SEARCH);
}

static void add_newcomers(struct lp_attachment *attachment) {
    if (attachment->options->name)
        add_named(attachment);
    else if (attachment->family.members.count)
        add_descendants(attachment);
}

/* A descendant that we may not have is no reason to leave the others, and nor is one of a name. */
static char *refusal(const struct lp_attachment *attachment) {
    const struct lp_target *refused = NULL;
    size_t count = 0;
    LP_EACH (target, attachment->targets)
        if (target->state == LP_TARGET_REFUSED && !target->is_descendant && !count++)
            refused = target;
    if (!refused || (attachment->options->name && count < attachment->targets.count)) return NULL;
    return lp_format("cannot attach to %s (%d): %s", refused->name, refused->pid, refused->problem);
}

static int watch_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}; *number; number++)
        sigaddset(&set, *number);
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler == SIG_IGN) sigdelset(&set, SIGHUP); /* under nohup */
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) lp_fail("cannot watch for signals: %s", strerror(errno));
    return fd;
}

struct lp_attachment *lp_attachment_new(const struct lp_options *options) {
    struct lp_attachment *attachment = lp_alloc(sizeof *attachment);
    char *problem;
    attachment->options = options;
    lp_reserve_standard_descriptors();
    lp_raise_descriptor_limit();
    for (char *const *operand = options->operands; *operand; operand++) {
        pid_t pid = lp_parse_pid(*operand);
        if (!has_target(attachment, pid)) *LP_APPEND(attachment->targets) = lp_target_open(pid);
        if (!options->no_children) lp_family_add(&attachment->family, pid);
    }
    if (options->name) add_named(attachment);
    if ((problem = refusal(attachment))) lp_fail("%s", problem);
    snprintf(attachment->first_name, sizeof attachment->first_name, "%s",
             attachment->targets.count ? attachment->targets.items[0].name : options->name);
    attachment->first_pid = attachment->targets.count ? attachment->targets.items[0].pid : getpid();
    attachment->attaching = (struct lp_attaching){lp_collector_new_empty(options->scheduler),
                                                  .inject = options->inject};
    if (!attachment->attaching.collector)
        lp_fail("--scheduler perf: the kernel refuses perf events (%s); use --scheduler proc, or "
                "see 'luaprof doctor'",
                strerror(errno));
    if (!(attachment->attaching.library = lp_find_library(&problem))) lp_fail("%s", problem);
    lp_collector_set_rate(attachment->attaching.collector, options->rate);
    lp_collector_set_memory_rate(attachment->attaching.collector, options->memory_rate);
    lp_collector_count_instructions(attachment->attaching.collector, options->count_instructions);
    if (options->no_children) lp_collector_leave_children(attachment->attaching.collector);
    attachment->signals = watch_signals();
    return attachment;
}

struct lp_collector *lp_attachment_collector(const struct lp_attachment *attachment) {
    return attachment->attaching.collector;
}

pid_t lp_attachment_pid(const struct lp_attachment *attachment) {
    return attachment->first_pid;
}

const char *lp_attachment_name(const struct lp_attachment *attachment) {
    return attachment->first_name;
}

size_t lp_attachment_count(const struct lp_attachment *attachment) {
    size_t count = 0;
    LP_EACH (target, attachment->targets)
        count += target->state == LP_TARGET_OUTSIDE || target->state == LP_TARGET_HOOKED;
    return count;
}

bool lp_attachment_has_recorded(const struct lp_attachment *attachment) {
    return attachment->last_alive;
}

bool lp_attachment_has_outlived(const struct lp_attachment *attachment) {
    return attachment->has_outlived;
}

static void begin_recording(struct lp_attachment *attachment, int fd) {
    static char text[MAX_COMMAND];
    LP_ARRAY(char *) command = {0};
    size_t size = attachment->targets.count
                      ? lp_read_file(text, sizeof text, "/proc/%d/cmdline", attachment->first_pid)
                      : 0;
    while (size && !text[size - 1]) size--; /* a server that has set its title leaves padding */
    for (char *word = text; word < text + size; word += strlen(word) + 1)
        *LP_APPEND(command) = word;
    if (!command.count) *LP_APPEND(command) = attachment->first_name;
    *LP_APPEND(command) = NULL;
    lp_collector_begin(attachment->attaching.collector, fd, command.items, 0);
    free(command.items);
}

/* A process that was named by its id is followed through an exec. Any other must be found again. */
static void drop_ended(struct lp_attachment *attachment) {
    const char *name = attachment->options->name;
    for (size_t i = attachment->targets.count; i--;) {
        struct lp_target *target = &attachment->targets.items[i];
        bool is_renamed = name && target->state == LP_TARGET_NEW && !has_name(target->pid, name);
        if (!lp_target_is_over(target) && !is_renamed) continue;
        attachment->missed += target->state == LP_TARGET_NEW && !is_renamed;
        if (target->pool) lp_collector_release_pool(target->pool);
        lp_target_close(target);
        bool is_followed = !name && !target->is_descendant;
        *target = lp_target_open(target->pid);
        if (is_followed && target->state != LP_TARGET_REFUSED) continue;
        if (!name) lp_family_remove(&attachment->family, target->pid);
        lp_collector_forget(attachment->attaching.collector, target->pid);
        lp_target_close(target);
        *target = attachment->targets.items[--attachment->targets.count];
    }
}

static void warn_of_refusals(struct lp_attachment *attachment) {
    LP_EACH (target, attachment->targets) {
        if (!target->problem || lp_target_is_over(target)) continue;
        char *text =
            lp_format("%s (%d) is not recorded: %s.", target->name, target->pid, target->problem);
        lp_collector_warn_of_blind_spot(attachment->attaching.collector, text);
        if (attachment->options->serve_host) lp_complain("%s", text); /* the summary is far off */
        free(text);
        free(target->problem);
        target->problem = NULL;
    }
}

/* One attempt at a time, so that the recording of the others keeps up. Returns when the next is
 * due. */
static uint64_t tend(struct lp_attachment *attachment, bool takes_more) {
    struct lp_target *first = NULL;
    lp_halt_release_stragglers();
    if (lp_monotonic() >= attachment->next_tending) {
        drop_ended(attachment);
        if (takes_more && lp_monotonic() >= attachment->next_scan) add_newcomers(attachment);
        attachment->next_tending =
            lp_monotonic() + (attachment->options->name ? TEND_INTERVAL : FAMILY_INTERVAL);
    }
    LP_EACH (target, attachment->targets)
        if (!first || target->next_attempt < first->next_attempt) first = target;
    if (first) lp_target_advance(first, &attachment->attaching);
    if (lp_attachment_count(attachment)) attachment->last_alive = lp_monotonic();
    uint64_t due = attachment->next_tending;
    LP_EACH (target, attachment->targets) due = LP_MIN(due, target->next_attempt);
    return due;
}

static void wait_for(struct lp_attachment *attachment, uint64_t deadline, int input) {
    struct pollfd events[] = {{attachment->signals, POLLIN, 0}, {input, POLLIN, 0}};
    struct signalfd_siginfo info;
    uint64_t now = lp_monotonic(), left = deadline > now ? deadline - now : 0;
    ppoll(events, LP_COUNT(events),
          &(struct timespec){(time_t)(left / LP_SECOND), (long)(left % LP_SECOND)}, NULL);
    if (events[0].revents && read(attachment->signals, &info, sizeof info) > 0)
        attachment->is_interrupted = true;
}

static bool has_new_target(const struct lp_attachment *attachment) {
    LP_EACH (target, attachment->targets)
        if (target->state == LP_TARGET_NEW) return true;
    return false;
}

bool lp_attachment_begin(struct lp_attachment *attachment, int fd) {
    const char *name = attachment->options->name;

    begin_recording(attachment, fd);
    if (!name) add_newcomers(attachment);
    /* Processes may keep coming. Of a name we wait for the first, and else for those found now. */
    while (!attachment->is_interrupted) {
        uint64_t due = tend(attachment, name);
        if (!has_new_target(attachment) || (name && attachment->last_alive)) break;
        /* Those that are attached already must not fill their pools meanwhile. */
        uint64_t tick = attachment->last_alive ? lp_collector_tick(attachment->attaching.collector)
                                               : UINT64_MAX;
        wait_for(attachment, LP_MIN(due, tick), -1);
    }
    char *problem = refusal(attachment);
    if (!problem && !name && !attachment->last_alive)
        problem =
            lp_format("cannot attach to %s (%d): %s", attachment->first_name, attachment->first_pid,
                      attachment->is_interrupted ? "interrupted" : "it has ended");
    if (problem) lp_complain("%s", problem);
    free(problem);
    return !problem;
}

/* A fork has its parent's hooks. A daemon's may have lost its parent before any search. */
static void add_forks(struct lp_attachment *attachment) {
    struct lp_collector *collector = attachment->attaching.collector;
    size_t cursor = 0;
    for (pid_t pid; (pid = lp_collector_next_process(collector, &cursor));) {
        if (has_target(attachment, pid)) continue;
        struct lp_target fork = lp_target_open(pid);
        fork.is_descendant = true;
        if (fork.state != LP_TARGET_NEW || !lp_target_inherits(&fork, collector)) {
            lp_target_close(&fork);
            continue;
        }
        *LP_APPEND(attachment->targets) = fork;
        if (!attachment->options->name) lp_family_add(&attachment->family, pid);
    }
    LP_EACH (target, attachment->targets)
        if (target->state == LP_TARGET_NEW) lp_target_inherits(target, collector);
}

static bool expects_more(const struct lp_attachment *attachment) {
    const struct lp_options *options = attachment->options;
    if (lp_attachment_count(attachment) || has_new_target(attachment)) return true;
    return options->name && (options->duration || !attachment->last_alive ||
                             lp_monotonic() < attachment->last_alive + RESTART_GRACE);
}

static void tend_targets(void *context, struct lp_round *round) {
    struct lp_attachment *attachment = context;
    lp_round_wake_by(round, tend(attachment, true));
    warn_of_refusals(attachment);
    if (!expects_more(attachment)) add_forks(attachment);
    round->is_last = attachment->has_outlived = !expects_more(attachment);
}

static void await_round(void *context, struct lp_round *round) {
    struct lp_attachment *attachment = context;
    wait_for(attachment, round->wake, attachment->input);
    round->is_last = attachment->is_interrupted;
}

void lp_attachment_record(struct lp_attachment *attachment, struct lp_tick_loop *loop, int input) {
    attachment->input = input;
    lp_tick_loop_run(loop, attachment->attaching.collector,
                     (struct lp_driver){attachment, tend_targets, await_round},
                     attachment->options->duration);
}

static bool is_hooked(const struct lp_attachment *attachment, pid_t pid) {
    LP_EACH (target, attachment->targets)
        if (target->pid == pid) return target->state == LP_TARGET_HOOKED;
    return false;
}

/* Those that were forked with the hooks and are in no recording, as after its end. */
static void detach_late_children(struct lp_attachment *attachment) {
    pid_t *pids = lp_list_threads(0);
    for (const pid_t *pid = pids; *pid; pid++) {
        struct lp_task_status status;
        if (*pid == getpid() || has_target(attachment, *pid) ||
            !lp_task_status(*pid, *pid, &status) || !is_hooked(attachment, status.parent) ||
            !has_name(status.parent, status.name))
            continue;
        struct lp_target child = lp_target_open(*pid);
        if (child.state == LP_TARGET_NEW) child.state = LP_TARGET_HOOKED;
        lp_target_detach(&child);
        *LP_APPEND(attachment->targets) = child; /* for its own children */
    }
    free(pids);
}

/* The recording ends first, so that it holds neither our pause nor a time without hooks. */
int lp_attachment_finish(struct lp_attachment *attachment, struct lp_tick_loop *loop) {
    struct lp_collector *collector = attachment->attaching.collector;
    if (attachment->missed && attachment->options->name)
        lp_collector_warn(
            collector,
            "Processes named %s that ended before they could be attached to: at least %zu. "
            "To record short ones, start their parent with 'luaprof run'.",
            attachment->options->name, attachment->missed);
    add_forks(attachment);
    int error = lp_tick_loop_finish(loop, collector, NULL);
    LP_EACH (target, attachment->targets) lp_target_detach(target);
    detach_late_children(attachment);
    LP_EACH (target, attachment->targets) lp_target_close(target);
    lp_halt_await_stragglers();
    close(attachment->signals);
    free(attachment->targets.items);
    lp_family_free(&attachment->family);
    free(attachment->attaching.library);
    free(attachment);
    return error;
}
