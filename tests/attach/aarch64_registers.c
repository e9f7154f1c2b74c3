/* aarch64_registers.c: waits in the way that its argument names, until SIGUSR1 comes.
 *
 *   vectors  Spins with a pattern in the scalable vectors, and says whether it lasted.
 *   handler  Sleeps inside a signal's handler.
 *   read     Sleeps in a call that a handler interrupts.
 *   returns  A second thread keeps returning to such a call from a handler on an alternate stack.
 *            At a line of input, a seccomp filter forbids asking where that stack is.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t has_come;

static void note(int number) {
    has_come = number;
}

static void say_ready(void) {
    if (write(STDOUT_FILENO, "ok\n", 3) != 3) _exit(1);
}

static ssize_t await_input(void) {
    char byte;
    say_ready();
    return read(STDIN_FILENO, &byte, 1);
}

static void sleep_in_handler(int number) {
    (void)number;
    await_input();
}

/* Returns the number of elements that have changed. */
static __attribute__((noinline)) long spin(void) {
    long changed;
    __asm__ volatile(".arch_extension sve\n ptrue p1.b\n index z0.b, 1, 3\n"
                     "1: ldr %w0, %1\n cbz %w0, 1b\n"
                     "ptrue p0.b\n index z1.b, 1, 3\n cmpne p2.b, p0/z, z0.b, z1.b\n"
                     "orn p2.b, p0/z, p2.b, p1.b\n cntp %0, p0, p2.b"
                     : "=&r"(changed)
                     : "m"(has_come)
                     : "v0", "v1", "cc");
    return changed;
}

/* Its signal is pending again when it returns. Its result is no descriptor. */
static long come_again(int number) {
    static int calls;
    if (!calls++) say_ready();
    if (!has_come) raise(number);
    return 12345;
}

static void *wait_under_handlers(void *alarm) {
    static char stack[1 << 17];
    struct epoll_event event;
    int poll = epoll_create1(0);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    pthread_sigmask(SIG_UNBLOCK, alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
    puts(epoll_wait(poll, &event, 1, -1) < 0 && errno == EINTR ? "right" : "wrong");
    return NULL;
}

static void forbid_asking(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sigaltstack, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){4, code}))
        _exit(1);
    say_ready();
}

static void keep_returning(void) {
    struct sigaction action = {.sa_handler = (void (*)(int))(void (*)(void))come_again,
                               .sa_flags = SA_ONSTACK};
    pthread_t thread;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    sigaction(SIGALRM, &action, NULL);
    pthread_create(&thread, NULL, wait_under_handlers, &alarm);
    if (getchar() != EOF) forbid_asking();
    pthread_join(thread, NULL);
}

int main(int count, char **arguments) {
    const char *mode = arguments[count - 1];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = sleep_in_handler}, NULL);
    if (!strcmp(mode, "handler")) raise(SIGUSR2);
    if (!strcmp(mode, "read")) puts(await_input() < 0 && errno == EINTR ? "interrupted" : "ended");
    if (!strcmp(mode, "returns")) keep_returning();
    if (!strcmp(mode, "vectors")) {
        say_ready();
        puts(spin() ? "wrong" : "right");
    }
    return 0;
}
