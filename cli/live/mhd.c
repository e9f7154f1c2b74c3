#include "cli/live/mhd.h"

#include <dlfcn.h>

#include "src/base/alloc.h"

#define LIBRARY "libmicrohttpd.so.12"

struct lp_mhd lp_mhd;

#define FIND(name) &&(lp_mhd.name = (__typeof__(lp_mhd.name))dlsym(library, "MHD_" #name))

char *lp_mhd_load(void) {
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (library LP_MHD_CALLS(FIND)) return NULL;
    return lp_format("cannot load libmicrohttpd (%s); install it", dlerror());
}
