/* zone_jumps.c: 2,000 zones, after one that a signal handler has left by a jump. The signal comes
 * from luaprof's own reading of the processor's counter. Prints whether it came. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <luaprof.h>

static sigjmp_buf away;

static void jump(int number) {
    siglongjmp(away, number);
}

/* Past the C library, where luaprof would see it and stop recording. */
static void set_counter(long mode) {
#ifdef __x86_64__
    long call = SYS_prctl;
    __asm__ volatile("syscall"
                     : "+a"(call)
                     : "D"((long)PR_SET_TSC), "S"(mode)
                     : "rcx", "r11", "memory");
#endif
    (void)mode;
}

static void zone(void) {
    luaprof_begin_zone("brief");
    luaprof_end_zone();
}

int main(void) {
    zone();
    signal(SIGSEGV, jump);
    volatile int came = 1;
    if (!sigsetjmp(away, 1)) {
        set_counter(PR_TSC_SIGSEGV);
        zone();
        came = 0;
    }
    set_counter(PR_TSC_ENABLE);
    for (int i = 0; i < 2000; i++) zone();
    printf("%d\n", came);
}
