/* install.h: makes a Lua's calls reach our hooks. There are two routes: a jump patched over the
 * entry of each function, and our exports of the same names (interpose.h). */
#ifndef LP_PRELOAD_ROUTES_INSTALL_H
#define LP_PRELOAD_ROUTES_INSTALL_H

#include "preload/lua/runtime.h"

/* Patches the runtime where it can, and notes which route sees its resumes. Under the loader's
 * lock. */
void lp_install_hooks(struct lp_runtime *runtime);

#endif
