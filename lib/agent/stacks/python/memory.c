#include "agent/stacks/python/memory.h"

#include <string.h>
#include <sys/uio.h>

#include "core/array.h"
#include "core/map.h"

static bool copy(pid_t process, uint64_t address, void *data, size_t size)
{
    struct iovec here = {data, size}, there = {tg_map_pointer(address), size};
    return process_vm_readv(process, &here, 1, &there, 1, 0) == (ssize_t)size;
}

void tg_remote_begin(struct tg_remote_memory *memory, struct tg_trail *trail)
{
    struct iovec here = {memory->copies, trail->count * TG_REMOTE_BLOCK_SIZE}, there[TG_REMOTE_BLOCKS];
    for (size_t i = 0; i < trail->count; i++) {
        memory->copied.blocks[i] = trail->blocks[i];
        there[i] = (struct iovec){tg_map_pointer(trail->blocks[i]), TG_REMOTE_BLOCK_SIZE};
    }
    /* The call ends at the first block that is no longer mapped. */
    ssize_t size = trail->count ? process_vm_readv(memory->process, &here, 1, there, trail->count, 0) : 0;
    memory->copied.count = size > 0 ? (size_t)size / TG_REMOTE_BLOCK_SIZE : 0;
    memset(memory->is_visited, 0, sizeof memory->is_visited);
    memory->visited = trail;
    trail->count = 0;
}

/* Returns NULL if the block cannot be read, or there is no room for it. */
static const char *visit(struct tg_remote_memory *memory, uint64_t block)
{
    struct tg_trail *copied = &memory->copied;
    size_t i = 0;
    while (i < copied->count && copied->blocks[i] != block)
        i++;
    if (i == copied->count) {
        if (i == TG_REMOTE_BLOCKS || !copy(memory->process, block, memory->copies[i], TG_REMOTE_BLOCK_SIZE))
            return NULL;
        copied->blocks[copied->count++] = block;
    }
    if (memory->visited && !memory->is_visited[i])
        memory->visited->blocks[memory->visited->count++] = block;
    memory->is_visited[i] = true;
    return memory->copies[i];
}

bool tg_remote_read(struct tg_remote_memory *memory, uint64_t address, void *data, size_t size)
{
    for (char *next = data; size > 0;) {
        size_t offset = address % TG_REMOTE_BLOCK_SIZE, part = TG_MIN(size, TG_REMOTE_BLOCK_SIZE - offset);
        const char *block = size <= TG_REMOTE_BLOCK_SIZE ? visit(memory, address - offset) : NULL;
        if (!block)
            return copy(memory->process, address, next, size);
        next = mempcpy(next, block + offset, part);
        address += part;
        size -= part;
    }
    return true;
}

uint64_t tg_remote_word(struct tg_remote_memory *memory, uint64_t address)
{
    uint64_t word;
    return tg_remote_read(memory, address, &word, sizeof word) ? word : 0;
}
