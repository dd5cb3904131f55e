/* The writing side of this process's spool. */
#ifndef TG_RUNTIME_SPOOL_H
#define TG_RUNTIME_SPOOL_H

#include <string.h>

#include "runtime/control/control.h"
#include "runtime/control/spool_format.h"

/* Only the ends of ranges may use a block's last bytes, so that a full spool cuts no recorded range. */
enum {
    TG_END_RESERVE = 2048,
    TG_LARGEST_RECORD = sizeof((struct tg_block *)0)->records - TG_END_RESERVE,
};

/* One thread's place in the spool. Zeroed but for `thread`, it has no block yet. */
struct tg_spool_writer {
    struct tg_block *block;
    uint32_t used;
    enum tg_drop_reason failure; /* why there was last no room */
    uint64_t serial;
    const struct tg_control *control; /* whose spool holds the block */
    int64_t thread;
};

bool tg_spool_take_block(struct tg_control *control, struct tg_spool_writer *writer);

/* Room for a record of up to TG_LARGEST_RECORD bytes, or NULL. */
static inline void *tg_spool_reserve(struct tg_control *control, struct tg_spool_writer *writer, size_t size,
                                     bool ends_range)
{
    size_t limit = TG_LARGEST_RECORD + (ends_range ? TG_END_RESERVE : 0);
    if ((!writer->block || writer->used + size > limit) && !tg_spool_take_block(control, writer))
        return NULL;
    return writer->block->records + writer->used;
}

static inline void tg_spool_commit(struct tg_spool_writer *writer, uint32_t size)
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
        tg_spool_commit(writer, size);
    }
    return room != NULL;
}

/* Writes a record of any size, in fragments. */
bool tg_spool_write_large(struct tg_control *control, struct tg_spool_writer *writer,
                          const struct tg_record *record);

void tg_spool_end_thread(struct tg_spool_writer *writer);

/* For a process that has moved to another control block. Other threads may still be writing in the old spool.
 */
void tg_spool_abandon(void);

/* In a forked child, which gets a spool of its own if it records. */
void tg_spool_after_fork(void);

#endif
