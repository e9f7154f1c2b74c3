/* attachment.h: a recording of programs that were running already, as `attach` and `top` make. */
#ifndef LP_ATTACH_ATTACHMENT_H
#define LP_ATTACH_ATTACHMENT_H

#include "cli/collect/loop.h"
#include "cli/options/options.h"

struct lp_attachment;

/* Finds the processes that --name means, or the operands with their descendants, and checks that
 * they may be attached to. Fails the command if not. From here on SIGINT, SIGTERM, SIGHUP and
 * SIGQUIT only end the attachment. */
struct lp_attachment *lp_attachment_new(const struct lp_options *options);

struct lp_collector *lp_attachment_collector(const struct lp_attachment *attachment);

/* The first process, and its name. */
pid_t lp_attachment_pid(const struct lp_attachment *attachment);
const char *lp_attachment_name(const struct lp_attachment *attachment);

/* How many processes are being recorded, and whether any ever was. */
size_t lp_attachment_count(const struct lp_attachment *attachment);
bool lp_attachment_has_recorded(const struct lp_attachment *attachment);

/* Whether the recording has ended because all its processes have. */
bool lp_attachment_has_outlived(const struct lp_attachment *attachment);

/* Attaches, and starts the recording into `fd`. Threads and coroutines reach the collector's model
 * only in lp_attachment_record. Complains, and returns false, if the attach is refused. */
bool lp_attachment_begin(struct lp_attachment *attachment, int fd);

/* Runs the loop until a signal asks for the end, no process is left, or the loop ends by itself.
 * A round begins early when the descriptor `input`, which may be -1, can be read. */
void lp_attachment_record(struct lp_attachment *attachment, struct lp_tick_loop *loop, int input);

/* Finishes the loop, detaches and frees the attachment. Returns as lp_collector_finish. */
int lp_attachment_finish(struct lp_attachment *attachment, struct lp_tick_loop *loop);

#endif
