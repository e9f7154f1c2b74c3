/* sanitizer.h: lets AddressSanitizer start behind our library. */
#ifndef LP_PRELOAD_LOADER_SANITIZER_H
#define LP_PRELOAD_LOADER_SANITIZER_H

/* First thing in the constructor. */
void lp_sanitizer_has_started(void);

#endif
