#include "preload/core/self.h"

LP_THREAD_LOCAL struct lp_own_thread lp_self = {.image = LP_NO_IMAGE, .quick_image = LP_NO_IMAGE};
