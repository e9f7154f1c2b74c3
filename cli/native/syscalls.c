#include "cli/native/syscalls.h"

#include <sys/syscall.h>

#include "cli/native/instructions.h"

// clang-format off
#define CALL(name) [SYS_##name] = #name,
static const char *const call_names[] = {
    CALL(read) CALL(write) CALL(close) CALL(fstat) CALL(lseek) CALL(mmap) CALL(mprotect)
    CALL(munmap) CALL(brk) CALL(rt_sigaction) CALL(rt_sigprocmask) CALL(rt_sigreturn) CALL(ioctl)
    CALL(pread64) CALL(pwrite64) CALL(readv) CALL(writev) CALL(sched_yield) CALL(mremap) CALL(msync)
    CALL(madvise) CALL(dup) CALL(nanosleep) CALL(setitimer) CALL(getpid) CALL(sendfile) CALL(socket)
    CALL(connect) CALL(accept) CALL(sendto) CALL(recvfrom) CALL(sendmsg) CALL(recvmsg)
    CALL(shutdown) CALL(bind) CALL(listen) CALL(getsockname) CALL(getpeername) CALL(socketpair)
    CALL(setsockopt) CALL(getsockopt) CALL(clone) CALL(execve) CALL(wait4) CALL(kill) CALL(uname)
    CALL(semop) CALL(fcntl) CALL(flock) CALL(fsync) CALL(fdatasync) CALL(truncate) CALL(ftruncate)
    CALL(getcwd) CALL(chdir) CALL(gettimeofday) CALL(getrusage) CALL(sysinfo) CALL(times)
    CALL(getuid) CALL(getgid) CALL(geteuid) CALL(getegid) CALL(getppid) CALL(statfs) CALL(prctl)
    CALL(gettid) CALL(futex) CALL(sched_getaffinity) CALL(getdents64) CALL(clock_gettime)
    CALL(clock_nanosleep) CALL(epoll_ctl) CALL(tgkill) CALL(waitid) CALL(openat) CALL(mkdirat)
    CALL(newfstatat) CALL(unlinkat) CALL(renameat) CALL(readlinkat) CALL(faccessat) CALL(pselect6)
    CALL(ppoll) CALL(splice) CALL(epoll_pwait) CALL(timerfd_settime) CALL(fallocate) CALL(accept4)
    CALL(eventfd2) CALL(dup3) CALL(pipe2) CALL(preadv) CALL(pwritev) CALL(recvmmsg) CALL(prlimit64)
    CALL(sendmmsg) CALL(getrandom) CALL(copy_file_range) CALL(statx)
#ifdef SYS_open /* newer processors have only the successors of these */
    CALL(open) CALL(stat) CALL(lstat) CALL(poll) CALL(access) CALL(pipe) CALL(select) CALL(dup2)
    CALL(fork) CALL(vfork) CALL(rename) CALL(mkdir) CALL(rmdir) CALL(link) CALL(unlink)
    CALL(symlink) CALL(readlink) CALL(chmod) CALL(epoll_wait)
#endif
};
// clang-format on

const char *lp_kernel_entry_name(const struct lp_native_frame *frame) {
    long number = lp_system_call_at(frame);
    if (number == LP_NO_SYSTEM_CALL) return "(page fault or interrupt)";
    const char *name = (size_t)number < LP_COUNT(call_names) ? call_names[number] : NULL;
    return name ? name : "(system call)";
}
