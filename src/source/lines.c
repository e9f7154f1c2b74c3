#include "src/source/lines.h"

struct lp_slice lp_take_line(struct lp_slice *rest) {
    const char *at = rest->text, *end = at + rest->length;
    while (at < end && !lp_is_break(*at)) at++;
    struct lp_slice line = {rest->text, (size_t)(at - rest->text)};
    if (at < end) at = lp_after_break(at, end);
    *rest = (struct lp_slice){at, (size_t)(end - at)};
    return line;
}
