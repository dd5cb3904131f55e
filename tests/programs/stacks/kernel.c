/* A library like a BLAS, whose innermost function is assembly with no unwind table. */
__asm__(".text\n"
        ".type kernel, @function\n"
        "kernel:\n"
        "    sub $4096, %rsp\n"
        "    xor %ebp, %ebp\n"
        "1:  mov $34, %eax\n" /* pause */
        "    syscall\n"
        "    jmp 1b\n"
        ".size kernel, . - kernel\n");

__attribute__((visibility("hidden"))) int kernel(void);

__attribute__((noinline)) static int driver(void)
{
    return kernel() + 1;
}

int enter(void);

int enter(void)
{
    return driver() + 1;
}
