#include "agent/stacks/python.h"

/* PLACEHOLDER */
struct tg_python *tg_python_open(pid_t process)
{
    (void)process;
    return NULL;
}
void tg_python_close(struct tg_python *python)
{
    (void)python;
}
bool tg_python_join(struct tg_python *python, pid_t thread, struct tg_stack *stack)
{
    (void)python, (void)thread, (void)stack;
    return false;
}
struct tg_spot_name tg_name_python_spot(uint64_t spot)
{
    return (struct tg_spot_name){"", "", "", "", spot};
}
