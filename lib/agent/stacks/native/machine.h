/* What unwinding must know of the processor: DWARF's numbers for its registers, and the few instructions that
 * help to find a frame pointer whose value is unknown. Addresses are those of the file. */
#ifndef TG_AGENT_STACKS_NATIVE_MACHINE_H
#define TG_AGENT_STACKS_NATIVE_MACHINE_H

#include "agent/stacks/native/elf_file.h"

enum {
#ifdef __aarch64__
    TG_DWARF_FP = 29,
    TG_DWARF_SP = 31,
    TG_DWARF_PC = 32,
    TG_FP_ALIGNMENT = 8,
    TG_CALL_PUSHES = false,
#else
    TG_DWARF_FP = 6,
    TG_DWARF_SP = 7,
    TG_DWARF_PC = 16,
    TG_FP_ALIGNMENT = 16,
    TG_CALL_PUSHES = true, /* A return address lies right below its frame. */
#endif
};

/* A return address on aarch64 may be signed in its upper bits. */
#define TG_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct tg_call_instruction {
    bool exists;
    uint64_t target; /* It is 0 for a call through a pointer or a stub. */
};

struct tg_call_instruction tg_call_before(const struct tg_elf_file *file, uint64_t return_address);

/* Returns where the instruction at this address jumps to, or 0 if it is no plain jump. */
uint64_t tg_jump_target(const struct tg_elf_file *file, uint64_t address);

/* Returns the least distance from the stack pointer up to the frame pointer, once the function has reached
 * `address`. It has pushed `pushed` bytes of registers below the frame pointer. */
uint64_t tg_fixed_frame_size(const struct tg_elf_file *file, uint64_t function, uint64_t address,
                             uint64_t pushed);

#endif
