/* bare.c: a program for a loader and no C library. It exits with status 0. */
void lp_start(void) __asm__("_start");

void lp_start(void) {
#ifdef __x86_64__
    __asm__("mov $60, %eax; xor %edi, %edi; syscall");
#else
    __asm__("mov x8, 93; mov x0, 0; svc 0");
#endif
}
