/* attachment.h: a recording of programs that were running already, as `attach` and `top` make. */
#ifndef LP_ATTACH_ATTACHMENT_H
#define LP_ATTACH_ATTACHMENT_H

#include "cli/options/options.h"

struct lp_attachment;

/* Finds the processes that the operands or --name mean, and checks that they may be attached to.
 * Fails the command if not. From here on SIGINT, SIGTERM, SIGHUP and SIGQUIT only end the
 * attachment. */
struct lp_attachment *lp_attachment_new(const struct lp_options *options);

struct lp_collector *lp_attachment_collector(const struct lp_attachment *attachment);

/* The first process, and its name. */
pid_t lp_attachment_pid(const struct lp_attachment *attachment);
const char *lp_attachment_name(const struct lp_attachment *attachment);

/* How many processes are being recorded, and whether any ever was. */
size_t lp_attachment_count(const struct lp_attachment *attachment);
bool lp_attachment_has_recorded(const struct lp_attachment *attachment);

/* Attaches, and starts the recording into `fd`. Threads and coroutines reach the collector's model
 * only from the first step. Complains, and returns false, if the attach is refused. */
bool lp_attachment_begin(struct lp_attachment *attachment, int fd);

/* Does the work that is due, then waits for more: until the monotonic time `deadline` at most, or
 * until `input`, which may be -1, can be read. Returns false once a signal has asked for the end,
 * or no process is left. */
bool lp_attachment_step(struct lp_attachment *attachment, uint64_t deadline, int input);

/* Detaches, completes the recording and frees the attachment. Returns as lp_collector_finish. */
int lp_attachment_finish(struct lp_attachment *attachment);

#endif
