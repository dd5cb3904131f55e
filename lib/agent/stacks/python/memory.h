/* Reads another process's memory for a walk along pointers, in few system calls.
 *
 * A walk mostly visits what the thread's last walk visited. So all those blocks are copied in one call as it
 * begins, which also leaves the process little time to change them. Other blocks are copied as needed. */
#ifndef TG_AGENT_STACKS_PYTHON_MEMORY_H
#define TG_AGENT_STACKS_PYTHON_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    TG_REMOTE_BLOCK_SIZE = 2048, /* It divides a page, so a block is readable as a whole or not at all. */
    TG_REMOTE_BLOCKS = 128,
};

/* The addresses of blocks, in the order in which a walk first needed them. */
struct tg_trail {
    size_t count;
    uint64_t blocks[TG_REMOTE_BLOCKS];
};

/* The owner sets `process`, and zeroes the rest. */
struct tg_remote_memory {
    pid_t process;
    struct tg_trail copied, *visited;
    bool is_visited[TG_REMOTE_BLOCKS];
    char copies[TG_REMOTE_BLOCKS][TG_REMOTE_BLOCK_SIZE];
};

/* Forgets all copies, and copies the trail's blocks. The reads that follow make the trail anew. */
void tg_remote_begin(struct tg_remote_memory *memory, struct tg_trail *trail);

bool tg_remote_read(struct tg_remote_memory *memory, uint64_t address, void *data, size_t size);

/* Returns 0 if the word cannot be read. */
uint64_t tg_remote_word(struct tg_remote_memory *memory, uint64_t address);

#endif
