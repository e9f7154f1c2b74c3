/* mhd.h: libmicrohttpd, loaded only by the server. Linked, it and GnuTLS would add milliseconds to
 * the start of every command. */
#ifndef LP_LIVE_MHD_H
#define LP_LIVE_MHD_H

#include <microhttpd.h>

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

#endif
