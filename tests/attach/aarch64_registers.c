/* aarch64_registers.c: waits in the way that its argument names, until SIGUSR1 comes.
 *
 *   vectors  Spins with a pattern in the scalable vectors, and says whether it lasted.
 *   handler  Sleeps inside a signal's handler.
 *   read     Sleeps in a call that a handler interrupts.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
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

int main(int count, char **arguments) {
    const char *mode = arguments[count - 1];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = sleep_in_handler}, NULL);
    if (!strcmp(mode, "handler")) raise(SIGUSR2);
    if (!strcmp(mode, "read")) puts(await_input() < 0 && errno == EINTR ? "interrupted" : "ended");
    if (!strcmp(mode, "vectors")) {
        say_ready();
        puts(spin() ? "wrong" : "right");
    }
    return 0;
}
