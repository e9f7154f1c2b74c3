/* notice.h: how we learn that the program has loaded or unloaded an object. */
#ifndef LP_PRELOAD_LOADER_NOTICE_H
#define LP_PRELOAD_LOADER_NOTICE_H

#include "preload/core/guest.h"

/* Has `on_change` called after each change, on the thread that made it. With glibc that is before
 * the new objects' constructors run, and with musl after. Returns false if the loader's code cannot
 * be patched. */
bool lp_loader_ask_for_notice(lp_function *on_change);

#endif
