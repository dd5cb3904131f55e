#include "agent/stacks/native/machine.h"

#include <string.h>

#include "core/array.h"

static struct tg_call_instruction direct_call(const struct tg_elf_file *file, uint64_t target)
{
    return (struct tg_call_instruction){true, tg_extent_holds(file->stubs, target) ? 0 : target};
}

#ifdef __aarch64__

enum {
    OPCODE_SHIFT = 26,
    BRANCH = 0x05,
    BRANCH_AND_LINK = 0x25,
};

static uint32_t instruction_at(const struct tg_elf_file *file, uint64_t address)
{
    const uint8_t *code = tg_elf_bytes(file, address, 4);
    return code ? (uint32_t)tg_int32_at(code) : 0;
}

static uint64_t branch_target(uint64_t address, uint32_t instruction)
{
    return address + (int64_t)((int32_t)(instruction << 6) / 16);
}

struct tg_call_instruction tg_call_before(const struct tg_elf_file *file, uint64_t return_address)
{
    uint32_t instruction = instruction_at(file, return_address - 4);
    if (instruction >> OPCODE_SHIFT == BRANCH_AND_LINK)
        return direct_call(file, branch_target(return_address - 4, instruction));
    /* This fits BLR, and its forms that authenticate the pointer. */
    return (struct tg_call_instruction){(instruction & 0xfefff000) == 0xd63f0000};
}

uint64_t tg_jump_target(const struct tg_elf_file *file, uint64_t address)
{
    uint32_t instruction = instruction_at(file, address);
    return instruction >> OPCODE_SHIFT == BRANCH ? branch_target(address, instruction) : 0;
}

/* The frame pointer may point to the very bottom of a frame. */
uint64_t tg_fixed_frame_size(const struct tg_elf_file *file, uint64_t function, uint64_t address,
                             uint64_t pushed)
{
    (void)file, (void)function, (void)address, (void)pushed;
    return 0;
}

#else

enum {
    CALL = 0xe8,
    JUMP = 0xe9,
    INDIRECT = 0xff,
    DIRECT_LENGTH = 5,
    MAX_CALL_LENGTH = 7,
    MAX_PROLOGUE = 96,
};

/* Returns the length of the instruction if it is a call through a register or memory, and otherwise 0. */
static size_t indirect_call_length(const uint8_t *code, size_t available)
{
    unsigned mode = code[1] >> 6, operation = code[1] >> 3 & 7, base = code[1] & 7;
    if (code[0] != INDIRECT || operation != 2)
        return 0;
    if (mode == 3)
        return 2;
    size_t length = 2;
    if (base == 4 && available > 2)
        base = code[length++] & 7;
    if (mode == 1)
        return length + 1;
    return mode == 2 || base == 5 ? length + 4 : length;
}

struct tg_call_instruction tg_call_before(const struct tg_elf_file *file, uint64_t return_address)
{
    const uint8_t *code = tg_elf_bytes(file, return_address - MAX_CALL_LENGTH, MAX_CALL_LENGTH);
    if (!code)
        return (struct tg_call_instruction){false};
    const uint8_t *end = code + MAX_CALL_LENGTH;
    uint64_t target = return_address + tg_int32_at(end - 4);
    if (end[-DIRECT_LENGTH] == CALL && tg_elf_bytes(file, target, 1))
        return direct_call(file, target);
    for (size_t length = 2; length <= MAX_CALL_LENGTH; length++)
        if (indirect_call_length(end - length, length) == length)
            return (struct tg_call_instruction){true};
    return (struct tg_call_instruction){false};
}

uint64_t tg_jump_target(const struct tg_elf_file *file, uint64_t address)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const uint8_t *code = tg_elf_bytes(file, address, sizeof endbr64 + DIRECT_LENGTH);
    size_t skipped = code && memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    if (!code || code[skipped] != JUMP)
        return 0;
    return address + skipped + DIRECT_LENGTH + tg_int32_at(code + skipped + 1);
}

/* Compilers mix other instructions into the prologue, so this looks for the first that lowers RSP. */
static uint64_t reserved_bytes(const uint8_t *code, size_t size)
{
    for (size_t i = 0; i + 4 <= size; i++) {
        if (memcmp(code + i, "\x48\x83\xec", 3) == 0 && code[i + 3] < 0x80) /* sub $imm8, %rsp */
            return code[i + 3];
        if (memcmp(code + i, "\x48\x83\xc4\x80", 4) == 0) /* add $-128, %rsp */
            return 128;
        if (memcmp(code + i, "\x48\x81\xec", 3) == 0 && i + 7 <= size) /* sub $imm32, %rsp */
            return (uint32_t)tg_int32_at(code + i + 3);
    }
    return 0;
}

uint64_t tg_fixed_frame_size(const struct tg_elf_file *file, uint64_t function, uint64_t address,
                             uint64_t pushed)
{
    size_t size = TG_MIN(address - function, MAX_PROLOGUE);
    const uint8_t *code = tg_elf_bytes(file, function, size);
    return pushed + (code ? reserved_bytes(code, size) : 0);
}

#endif
