/* mhd.h: libmicrohttpd, loaded only by an outpost. Linked, it and GnuTLS would add milliseconds to
 * the start of every command. */
#ifndef LP_WEB_MHD_H
#define LP_WEB_MHD_H

#include <microhttpd.h>
#include <stdbool.h>

#include "cli/web/guard.h"

#define LP_HTML "text/html; charset=utf-8"
#define LP_PLAIN_TEXT "text/plain; charset=utf-8"

#define LP_MHD_CALLS(X)                                                                            \
    X(add_response_header)                                                                         \
    X(create_response_from_buffer)                                                                 \
    X(destroy_response)                                                                            \
    X(get_connection_info)                                                                         \
    X(get_daemon_info)                                                                             \
    X(get_timeout)                                                                                 \
    X(lookup_connection_value)                                                                     \
    X(queue_response)                                                                              \
    X(resume_connection)                                                                           \
    X(run)                                                                                         \
    X(start_daemon)                                                                                \
    X(suspend_connection)

#define LP_MHD_POINTER(name) __typeof__(MHD_##name) *(name);

extern struct lp_mhd { LP_MHD_CALLS(LP_MHD_POINTER) } lp_mhd;

/* Fills `lp_mhd`. Returns NULL, or the problem, for the caller to free. */
char *lp_mhd_load(void);

struct lp_reply {
    unsigned status;
    const char *type;
    char *body;  /* lp_respond frees it */
    size_t size; /* 0 for a text */
};

struct lp_reply lp_refusal(unsigned status, const char *sentence);

enum MHD_Result lp_respond(struct MHD_Connection *connection, struct lp_reply answer);

struct lp_credentials lp_credentials_of(struct MHD_Connection *connection);

int lp_descriptor_of(struct MHD_Connection *connection);

/* The library does not watch a suspended connection. */
bool lp_has_hung_up(struct MHD_Connection *connection);

#endif
