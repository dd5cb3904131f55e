/* A checkpoint is all that an agent knows. The agent saves one whenever it has written packets, so that a
 * successor neither loses nor repeats an event. It writes to two files alternately, so a kill can spoil only
 * one.
 *
 *     | head | what has been noted | the traces | the packer | the spools and their decoders |
 *
 * The structs are saved as they are in memory. `merge` reads the checkpoints of the last release too, so a
 * change to one of them needs a conversion in recovery/format_1.c. */
#ifndef TG_AGENT_CHECKPOINT_H
#define TG_AGENT_CHECKPOINT_H

#include "agent/unread.h"
#include "core/array.h"
#include "runtime/control/control.h"

struct tg_checkpoints {
    int files[2];
    uint64_t number; /* It is the latest checkpoint's. */
    struct tg_bytes bytes;
};

/* A failure leaves its cause in errno. */
bool tg_checkpoints_open(struct tg_checkpoints *checkpoints, const struct tg_control *control);

/* The first returns the bytes to append to, and the second writes them. If that fails, no earlier checkpoint
 * stays valid. */
struct tg_bytes *tg_checkpoint_begin(struct tg_checkpoints *checkpoints);
void tg_checkpoint_write(struct tg_checkpoints *checkpoints);

/* Reads the latest valid checkpoint. Returns false if there is none. */
bool tg_checkpoint_read(struct tg_checkpoints *checkpoints, struct tg_unread *saved);

/* A piece is some bytes with their length. The caller frees what the second function returns. */
void tg_save_piece(struct tg_bytes *out, const void *data, size_t size);
void *tg_restore_piece(struct tg_unread *saved, size_t item_size, size_t *count);

#define TG_SAVE_ARRAY(out, array) tg_save_piece(out, (array).items, (array).count * sizeof *(array).items)
#define TG_RESTORE_ARRAY(saved, array) \
    ((array).items = tg_restore_piece(saved, sizeof *(array).items, &(array).count), \
     (array).capacity = (array).count)

#endif
