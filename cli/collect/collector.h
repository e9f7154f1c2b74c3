/* collector.h: gathers what the profiled processes and the kernel say, into a recording.
 *
 * It is polled: each tick takes in what is new, and records, in order of time, all that is old
 * enough that nothing earlier can still arrive.
 */
#ifndef LP_COLLECTOR_H
#define LP_COLLECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/alloc.h"

#define LP_DEFAULT_RATE 1000
#define LP_DEFAULT_MEMORY_RATE (128u << 10)
#define LP_MAX_MEMORY_RATE (1u << 30)
#define LP_MAX_RATE 20000

enum lp_scheduler_choice { LP_CHOOSE_AUTO, LP_CHOOSE_PERF, LP_CHOOSE_PROC };

struct lp_collector;
struct lp_recorder;

/* Makes the shared memory. If the system has none to give, lp_collector_pools is empty. */
struct lp_collector *lp_collector_new(void);

/* Samples a second of each running thread; 0 for none. Before lp_collector_begin. */
void lp_collector_set_rate(struct lp_collector *collector, unsigned rate);
void lp_collector_set_memory_rate(struct lp_collector *collector, uint32_t bytes);

/* Whether the processes set a Lua hook that counts instructions. Before lp_collector_begin. */
void lp_collector_count_instructions(struct lp_collector *collector, bool counts);

/* Finds the functions of a Lua without symbols before its program starts, which then need not wait.
 */
void lp_collector_search_program(struct lp_collector *collector, const char *path);

/* Tells the processes that lp_collector_send_line may be called. Before lp_collector_begin. */
void lp_collector_open_console(struct lp_collector *collector);

/* The value of LP_POOLS_VARIABLE for the processes to be recorded. */
const char *lp_collector_pools(const struct lp_collector *collector);

/* Chooses how to learn when the threads of a child that has not yet called exec are off CPU.
 * Returns 0, or the errno with which perf events were refused although they were asked for. */
int lp_collector_watch(struct lp_collector *collector, pid_t child,
                       enum lp_scheduler_choice choice);

/* Time 0 of the recording, which goes to `fd`. `helper` is a child of ours to leave out. */
void lp_collector_begin(struct lp_collector *collector, int fd, char *const *command, pid_t helper);

/* From lp_collector_begin until lp_collector_finish. */
struct lp_recorder *lp_collector_recorder(struct lp_collector *collector);

/* Returns the monotonic time at which the next tick is due. */
uint64_t lp_collector_tick(struct lp_collector *collector);

/* The time in the recording up to which the recorder has had all events. */
uint64_t lp_collector_present(const struct lp_collector *collector);

/* Offers a line to each process, for luaprof_input. It is cut to LP_CONSOLE_LINE, and is lost if
 * LP_CONSOLE_LINES - 1 more follow before the program has taken it. */
void lp_collector_send_line(struct lp_collector *collector, const char *line);

/* Whether any process has loaded the library. */
bool lp_collector_has_contact(const struct lp_collector *collector);

/* The errno with which writing the recording failed, or 0. */
int lp_collector_error(const struct lp_collector *collector);

void lp_collector_warn(struct lp_collector *collector, const char *format, ...) LP_PRINTF(2, 3);

/* A warning that some Lua goes unrecorded. */
void lp_collector_warn_of_blind_spot(struct lp_collector *collector, const char *text);

/* A warning is no longer true. The recording keeps it, since it was true of an earlier part. */
void lp_collector_withdraw(struct lp_collector *collector, const char *warning);

/* Records why the command itself cannot be seen into, in place of more general warnings. */
void lp_collector_excuse(struct lp_collector *collector, const char *warning);

/* Tells the processes to stop, completes the recording and frees the collector. `wait_status` is
 * the command's, or NULL if it runs on. Returns the errno of a failed write, or 0. */
int lp_collector_finish(struct lp_collector *collector, const int *wait_status);

#endif
