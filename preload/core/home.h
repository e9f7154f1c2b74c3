/* home.h: the C stack that a thread began on. Any other is a fiber's, or the one for signals. */
#ifndef LP_PRELOAD_CORE_HOME_H
#define LP_PRELOAD_CORE_HOME_H

#include "preload/core/writer.h"

/* Sets the bounds in `lp_self`, as the thread joins. Where they cannot be told, they hold all
 * memory. */
void lp_home_find(void);

LP_INLINE bool lp_is_home(uint64_t address) {
    return address - lp_self.home < lp_self.home_size;
}

LP_INLINE bool lp_is_at_home(void) {
    return lp_is_home((uint64_t)lp_stack_pointer());
}

#endif
