#include "cli/web/mhd.h"

#include <dlfcn.h>
#include <poll.h>
#include <string.h>

#include "src/base/alloc.h"

#define LIBRARY "libmicrohttpd.so.12"

struct lp_mhd lp_mhd;

#define FIND(name) &&(lp_mhd.name = (__typeof__(lp_mhd.name))dlsym(library, "MHD_" #name))

char *lp_mhd_load(void) {
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (library LP_MHD_CALLS(FIND)) return NULL;
    return lp_format("cannot load libmicrohttpd (%s); install it", dlerror());
}

struct lp_reply lp_refusal(unsigned status, const char *sentence) {
    return (struct lp_reply){status, LP_PLAIN_TEXT, lp_format("%s\n", sentence)};
}

enum MHD_Result lp_respond(struct MHD_Connection *connection, struct lp_reply answer) {
    const char *const headers[][2] = {
        {"Content-Type", answer.type},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
         "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
         "frame-ancestors 'none'"},
        {"Cache-Control", "no-store"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"}};
    struct MHD_Response *response = lp_must(lp_mhd.create_response_from_buffer(
        answer.size ? answer.size : strlen(answer.body), answer.body, MHD_RESPMEM_MUST_FREE));
    for (size_t i = 0; i < LP_COUNT(headers); i++)
        lp_mhd.add_response_header(response, headers[i][0], headers[i][1]);
    if (answer.status == MHD_HTTP_UNAUTHORIZED)
        lp_mhd.add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = lp_mhd.queue_response(connection, answer.status, response);
    lp_mhd.destroy_response(response);
    return result;
}

struct lp_credentials lp_credentials_of(struct MHD_Connection *connection) {
    return (struct lp_credentials){
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"),
        lp_mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token"),
        lp_mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization")};
}

int lp_descriptor_of(struct MHD_Connection *connection) {
    return lp_mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool lp_has_hung_up(struct MHD_Connection *connection) {
    return poll(&(struct pollfd){lp_descriptor_of(connection), POLLRDHUP, 0}, 1, 0) == 1;
}
