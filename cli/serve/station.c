#include "cli/serve/station.h"

#include <poll.h>
#include <unistd.h>

#include "cli/serve/endpoints.h"
#include "src/wire/stamp.h"

#define LOOK_MS 250 /* the launcher writes as often */
#define FIRST_LOOK_MS 20
#define FAREWELL (3 * LP_SECOND)

/* Returns whether the launcher is still there. */
static bool wait_for(const struct lp_post *post, struct lp_follower *follower, int wake,
                     int timeout_ms) {
    struct lp_outpost_news news;
    lp_outpost_wait(post->outpost, wake, timeout_ms, &news);
    if (news.fd >= 0) lp_follower_take(follower, news.fd);
    return !news.has_ended;
}

/* Requests wait in the kernel until there is something to tell. */
static void serve(const struct lp_post *post, struct lp_follower *follower,
                  struct lp_endpoints *endpoints) {
    for (bool goes_on = true; goes_on;) {
        int rest = lp_outpost_rest_ms(post->outpost);
        if (rest) {
            goes_on = wait_for(post, follower, -1, rest);
            continue;
        }
        bool is_current = lp_follower_advance(follower);
        if (!follower->watch || !follower->watch->model.run.wall_start) {
            goes_on = wait_for(post, follower, -1, FIRST_LOOK_MS);
            continue;
        }
        int due = lp_endpoints_run(endpoints, false, is_current ? LOOK_MS : 0);
        goes_on = wait_for(post, follower, lp_endpoints_descriptor(endpoints), due);
    }
}

static void say_farewell(struct lp_follower *follower, struct lp_endpoints *endpoints) {
    uint64_t end = lp_monotonic() + FAREWELL;
    while (lp_endpoints_are_busy(endpoints) && lp_monotonic() < end) {
        if (!lp_follower_advance(follower) && lp_monotonic() < end - FAREWELL / 2) continue;
        int due = lp_endpoints_run(endpoints, true, FIRST_LOOK_MS);
        poll(&(struct pollfd){lp_endpoints_descriptor(endpoints), POLLIN, 0}, 1, due);
    }
}

void lp_serve_scrapers(const struct lp_post *post) {
    struct lp_follower follower = {post->analysis, .recording.fd = -1, .next = -1};
    char *problem = NULL;
    struct lp_endpoints *endpoints = lp_endpoints_start(post, &follower, &problem);
    lp_outpost_report(post->outpost, problem);
    serve(post, &follower, endpoints);
    say_farewell(&follower, endpoints);
    _exit(0);
}
