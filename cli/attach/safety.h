/* safety.h: whether a stopped thread could call dlopen where it stands.
 *
 * It must hold no lock that the loader or the allocator takes, and be in the middle of nothing that
 * they use. Its C frames tell. It also needs room on its stack. In doubt the answer is no, since
 * another moment will come.
 */
#ifndef LP_ATTACH_SAFETY_H
#define LP_ATTACH_SAFETY_H

#include "cli/attach/halt.h"
#include "cli/attach/objects.h"

bool lp_is_safe_point(struct lp_objects *objects, const struct lp_tracee *thread);

#endif
