/* Unwinds and names the native stacks of other processes. It never stops a process, and never asks the
 * network for symbols.
 *
 * Any thread may call these functions, but an address space is for one thread at a time. Naming may take
 * long, and holds up no unwinding meanwhile. The folder `native` has the parts:
 *
 *     space     which module lies at an address          symbols   which function lies at an offset
 *     modules   the files, shared by all processes       lines     files, lines and inlined functions
 *     rules     how to find a frame's caller             spelling  a symbol as people write it
 *     walk      applies a rule to a stack                owners    whose code it is
 *     search    finds what no rule gives                 naming    puts those four together
 *     unwind    puts those five together */
#ifndef TG_AGENT_STACKS_NATIVE_H
#define TG_AGENT_STACKS_NATIVE_H

#include <sys/types.h>

#include "agent/stacks/stack.h"

/* The code that one process has mapped. It is read when it is opened, and again when an address is unknown.
 */
struct tg_address_space;

/* It never returns NULL. Of a process that cannot be read, no address is known. */
struct tg_address_space *tg_address_space_open(pid_t process);
void tg_address_space_close(struct tg_address_space *space);

/* Returns the spot of the call that returns to this address, or 0 if that is unknown. */
uint64_t tg_spot_of_call(struct tg_address_space *space, uint64_t return_address);

/* The registers that unwinding needs. The last two are 0 where they are unknown, as in a blocked thread. */
struct tg_registers {
    uint64_t pc, sp;
    uint64_t fp, lr;
};

/* Unwinds a copy of the `size` bytes from `sp` upwards, as far as that copy reaches. The stack is cut where
 * a caller is uncertain, and the last frame then ends where it begins. */
void tg_unwind(struct tg_address_space *space, struct tg_registers registers, const void *copy, size_t size,
               struct tg_stack *stack);

/* Names a native spot, and returns how many frames it stands for, which is at least one. Functions that were
 * inlined there come first. */
size_t tg_name_native_spot(uint64_t spot, struct tg_spot_name names[TG_MAX_INLINED]);

/* Whose module a native spot is in. This is cheap, and takes no lock. */
enum tg_owner tg_owner_of_module(uint64_t spot);

/* The spots of a function are the `size` numbers from `spot` on. */
struct tg_symbol {
    uint64_t address, spot, size;
};

/* Looks for a function or a variable in the executable and in the interpreter's libraries. The address is 0
 * if none defines it. */
struct tg_symbol tg_find_symbol(struct tg_address_space *space, const char *name);

#endif
