/* outpost.h: a process of luaprof's own that serves HTTP from the recording's file.
 *
 * So nothing that a client does can hold up the recording or the launcher's end. Once an outpost
 * has started, the launcher never waits for it. A socket carries each new file of the recording to
 * it, and the outpost ends when that socket closes.
 */
#ifndef LP_WEB_OUTPOST_H
#define LP_WEB_OUTPOST_H

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "cli/io/output.h"

struct lp_outpost {
    const char *option; /* that asked for it, such as "--live" */
    int listener, channel;
    char address[80]; /* as in a URL: "127.0.0.1:6060" */
    bool is_on_loopback;
    /* The launcher's: */
    ino_t shared_file; /* the one that the outpost has; --keep-last replaces it */
    bool is_lost;
    /* The outpost's: */
    uint64_t cpu_used, rested_at; /* when its rest makes up for that */
};

/* In the launcher. The first two fail the command if they cannot do their work. */

/* `host` is an IP address, and a port of 0 is any that is free. */
void lp_outpost_listen(struct lp_outpost *outpost, const char *host, unsigned port);

/* Call it before there is a collector or a target. It returns twice, and true in the outpost. */
bool lp_outpost_fork(struct lp_outpost *outpost, const char *name);

/* Sends the recording's file, unless the outpost has it. */
void lp_outpost_share(struct lp_outpost *outpost, const struct lp_output *recording);

/* Takes a message from the outpost, and returns its size; 0 if there is none. Complains once if the
 * outpost has ended. */
size_t lp_outpost_hear(struct lp_outpost *outpost, char *message, size_t room);

/* Frees the port at once, even while the outpost sends its last answers. */
void lp_outpost_dismiss(struct lp_outpost *outpost);

/* An outpost is no child of ours, unless we are the first process of a container. */
bool lp_has_only_outposts(void);

/* In the outpost. */

/* Lets the launcher go on. With a problem, both processes end. */
void lp_outpost_report(const struct lp_outpost *outpost, const char *problem);

struct lp_outpost_news {
    bool has_ended; /* the launcher */
    int fd;         /* a new file of the recording, or -1 */
    char path[PATH_MAX];
};

/* Until there is news, the timeout is over, or `wake` can be read. Either may be -1. */
void lp_outpost_wait(const struct lp_outpost *outpost, int wake, int timeout_ms,
                     struct lp_outpost_news *news);

/* How long it must rest, to keep to a quarter of a CPU whatever it is asked. */
int lp_outpost_rest_ms(struct lp_outpost *outpost);

#endif
