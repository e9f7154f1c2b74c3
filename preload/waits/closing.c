/* closing.c: the calls after which a descriptor is another file, or has another address. */
#include <dirent.h>
#include <stdio.h>

#include "preload/core/libc.h"
#include "preload/loader/real.h"
#include "preload/waits/targets.h"
#include "preload/waits/wait.h"

#define LP_CLOSING(result, name, fd, parameters, arguments)                                        \
    LP_EXPORT result wrap_##name parameters __asm__(#name);                                        \
    result wrap_##name parameters {                                                                \
        int changed = (fd);                                                                        \
        lp_target_changes(changed);                                                                \
        result returned = LP_REAL_AS(wrap_##name, #name) arguments;                                \
        lp_target_changes(changed);                                                                \
        return returned;                                                                           \
    }

#include "preload/waits/closing.def"

/* These two may also block. */
LP_EXPORT int wrap_connect(int fd, const void *address, unsigned size) __asm__("connect");
LP_EXPORT int wrap_pclose(FILE *file) __asm__("pclose");

int wrap_connect(int fd, const void *address, unsigned size) {
    uint64_t about = lp_address_subject((uint64_t)address, size);
    uint64_t begin = lp_wait_begin(LP_CALL_connect, about);
    int result = LP_REAL_AS(wrap_connect, "connect")(fd, address, size);
    lp_wait_end(LP_CALL_connect, about, begin);
    lp_target_changes(fd);
    return result;
}

int wrap_pclose(FILE *file) {
    int fd = lp_file_descriptor(file);
    uint64_t begin = lp_wait_begin(LP_CALL_pclose, 0);
    lp_target_changes(fd);
    int status = LP_REAL_AS(wrap_pclose, "pclose")(file);
    lp_target_changes(fd);
    lp_wait_end(LP_CALL_pclose, 0, begin);
    return status;
}
