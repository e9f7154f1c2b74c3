#include "cli/native/syscalls.h"

#include <string.h>
#include <sys/syscall.h>

#define LOOK_BACK 24 /* bytes of code in which a call's number is looked for */

// clang-format off
#define CALL(name) [SYS_##name] = #name,
static const char *const call_names[] = {
#ifdef __x86_64__
    CALL(read) CALL(write) CALL(open) CALL(close) CALL(stat) CALL(fstat) CALL(lstat) CALL(poll)
    CALL(lseek) CALL(mmap) CALL(mprotect) CALL(munmap) CALL(brk) CALL(rt_sigaction)
    CALL(rt_sigprocmask) CALL(rt_sigreturn) CALL(ioctl) CALL(pread64) CALL(pwrite64) CALL(readv)
    CALL(writev) CALL(access) CALL(pipe) CALL(select) CALL(sched_yield) CALL(mremap) CALL(msync)
    CALL(madvise) CALL(dup) CALL(dup2) CALL(nanosleep) CALL(setitimer) CALL(getpid) CALL(sendfile)
    CALL(socket) CALL(connect) CALL(accept) CALL(sendto) CALL(recvfrom) CALL(sendmsg) CALL(recvmsg)
    CALL(shutdown) CALL(bind) CALL(listen) CALL(getsockname) CALL(getpeername) CALL(socketpair)
    CALL(setsockopt) CALL(getsockopt) CALL(clone) CALL(fork) CALL(vfork) CALL(execve) CALL(wait4)
    CALL(kill) CALL(uname) CALL(semop) CALL(fcntl) CALL(flock) CALL(fsync) CALL(fdatasync)
    CALL(truncate) CALL(ftruncate) CALL(getcwd) CALL(chdir) CALL(rename) CALL(mkdir) CALL(rmdir)
    CALL(link) CALL(unlink) CALL(symlink) CALL(readlink) CALL(chmod) CALL(gettimeofday)
    CALL(getrusage) CALL(sysinfo) CALL(times) CALL(getuid) CALL(getgid) CALL(geteuid) CALL(getegid)
    CALL(getppid) CALL(statfs) CALL(prctl) CALL(gettid) CALL(futex) CALL(sched_getaffinity)
    CALL(getdents64) CALL(clock_gettime) CALL(clock_nanosleep) CALL(epoll_wait) CALL(epoll_ctl)
    CALL(tgkill) CALL(waitid) CALL(openat) CALL(mkdirat) CALL(newfstatat) CALL(unlinkat)
    CALL(renameat) CALL(readlinkat) CALL(faccessat) CALL(pselect6) CALL(ppoll) CALL(splice)
    CALL(epoll_pwait) CALL(timerfd_settime) CALL(fallocate) CALL(accept4) CALL(eventfd2) CALL(dup3)
    CALL(pipe2) CALL(preadv) CALL(pwritev) CALL(recvmmsg) CALL(prlimit64) CALL(sendmmsg)
    CALL(getrandom) CALL(copy_file_range) CALL(statx)
#else
    NULL
#endif
};
// clang-format on

/* The kernel has overwritten the register with the call's number, but the instruction that set it
 * is usually just before the call. */
static const char *name_by_number(const uint8_t code[LOOK_BACK]) {
    static const uint8_t zero[] = {0x31, 0xc0}; /* xor %eax, %eax */
    if (memcmp(code + LOOK_BACK - 4, zero, sizeof zero) == 0) return call_names[0];
    if (code[LOOK_BACK - 4] == 0x89 && (code[LOOK_BACK - 3] & 0xc7) == 0xc0)
        return NULL; /* it comes from another register */
    for (size_t at = LOOK_BACK - 6; at--;) {
        uint32_t number;
        memcpy(&number, code + at + 1, sizeof number);
        if (code[at] == 0xb8 && number < 512) /* mov $number, %eax */
            return number < LP_COUNT(call_names) ? call_names[number] : NULL;
    }
    return NULL;
}

const char *lp_kernel_entry_name(const struct lp_native_frame *frame) {
    uint8_t code[LOOK_BACK];
    /* The instruction `syscall` leaves its return address in this register. */
    if (frame->registers[LP_RCX] != frame->registers[LP_RIP]) return "(page fault or interrupt)";
    if (!frame->spot) return "(system call)";
    lp_code_before(frame->spot->routine->elf, frame->spot->address, code, sizeof code);
    const char *name = name_by_number(code);
    return name ? name : "(system call)";
}
