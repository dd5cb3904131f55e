#include "agent/stacks/native.h"

/* PLACEHOLDER */
struct tg_address_space *tg_address_space_open(pid_t process)
{
    (void)process;
    static int x;
    return (void *)&x;
}
void tg_address_space_close(struct tg_address_space *space)
{
    (void)space;
}
uint64_t tg_spot_of_call(struct tg_address_space *space, uint64_t a)
{
    (void)space;
    return a;
}
void tg_unwind(struct tg_address_space *space, struct tg_registers r, const void *copy, size_t size,
               struct tg_stack *stack)
{
    (void)space, (void)copy, (void)size;
    stack->depth = 1;
    stack->spots[0] = r.pc;
}
size_t tg_name_native_spot(uint64_t spot, struct tg_spot_name names[TG_MAX_INLINED])
{
    names[0] = (struct tg_spot_name){"", "", "module", "", spot};
    return 1;
}
