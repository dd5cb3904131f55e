/* A library that waits for a byte in the function that -DNAME names. */
#include <unistd.h>

#ifndef NAME
#define NAME waits
#endif

__attribute__((noinline)) static int NAME(void)
{
    char byte;
    return (int)read(STDIN_FILENO, &byte, 1) + 1;
}

int enter(void);

int enter(void)
{
    return NAME() + 1;
}
