/* The writing side of this process's spool (control/spool_format.h).
 *
 * A thread reserves room, fills it, and submits it. The agent reads only what is submitted. Only the taking
 * of a new block needs a lock, or a system call. The file is created when the first block is taken. */
#ifndef TG_RUNTIME_SPOOL_H
#define TG_RUNTIME_SPOOL_H

#include <string.h>

#include "runtime/control/control.h"
#include "runtime/control/spool_format.h"

/* Only the ends of ranges may use a block's last bytes, so that recorded ranges can still end in a full
 * spool. */
enum {
    TG_END_RESERVE = 2048,
    TG_LARGEST_RECORD = sizeof((struct tg_block *)0)->records - TG_END_RESERVE,
};

/* Where one thread is writing. With every field but `thread` zero, it has no block yet. */
struct tg_spool_writer {
    struct tg_block *block;
    uint32_t used;
    enum tg_drop_reason failure; /* It says why there was last no room. */
    uint64_t serial;
    const struct tg_control *control; /* The block is in this control block's spool. */
    int64_t thread;
};

/* Marks the writer's block as full, and gives it another. Returns false, and sets `failure`, if there is
 * none. */
bool tg_spool_take_block(struct tg_control *control, struct tg_spool_writer *writer);

/* Returns room for a record of up to TG_LARGEST_RECORD bytes, or NULL. */
static inline void *tg_spool_reserve(struct tg_control *control, struct tg_spool_writer *writer, size_t size,
                                     bool ends_range)
{
    size_t limit = TG_LARGEST_RECORD + (ends_range ? TG_END_RESERVE : 0);
    if ((!writer->block || writer->used + size > limit) && !tg_spool_take_block(control, writer))
        return NULL;
    return writer->block->records + writer->used;
}

static inline void tg_spool_submit(struct tg_spool_writer *writer, uint32_t size)
{
    writer->used += size;
    atomic_store_explicit(&writer->block->used, writer->used, memory_order_release);
}

static inline bool tg_spool_append(struct tg_control *control, struct tg_spool_writer *writer,
                                   const void *record, uint32_t size)
{
    void *room = tg_spool_reserve(control, writer, size, false);
    if (room) {
        memcpy(room, record, size);
        tg_spool_submit(writer, size);
    }
    return room != NULL;
}

/* Writes a record of any size, in fragments. */
bool tg_spool_write_large(struct tg_control *control, struct tg_spool_writer *writer,
                          const struct tg_record *record);

void tg_spool_end_thread(struct tg_spool_writer *writer);

/* Makes a process that has moved to another control block start a new spool. The old one stays mapped, since
 * other threads may still be writing in it. */
void tg_spool_abandon(void);

/* Drops the parent's spool in the child of a fork, which gets its own if it records. */
void tg_spool_after_fork(void);

#endif
