/* All that an agent knows, saved whenever it has shipped, so that a successor neither loses nor repeats an
 * event. Two files take turns, and a kill can spoil only the one being written. */
#ifndef TG_AGENT_CHECKPOINT_H
#define TG_AGENT_CHECKPOINT_H

#include "agent/unread.h"
#include "core/array.h"
#include "runtime/control/control.h"

struct tg_checkpoints {
    int files[2];
    uint64_t number; /* of the latest */
    struct tg_bytes bytes;
};

/* A failure leaves its cause in errno. */
bool tg_checkpoints_open(struct tg_checkpoints *checkpoints, const struct tg_control *control);

/* Returns the bytes to append to. If the writing fails, no earlier checkpoint stays valid. */
struct tg_bytes *tg_checkpoint_begin(struct tg_checkpoints *checkpoints);
void tg_checkpoint_write(struct tg_checkpoints *checkpoints);

/* False if there is no sound one. */
bool tg_checkpoint_read(struct tg_checkpoints *checkpoints, struct tg_unread *saved);

/* Bytes with their length. The copy is allocated. */
void tg_save_piece(struct tg_bytes *out, const void *data, size_t size);
void *tg_restore_piece(struct tg_unread *saved, size_t item_size, size_t *count);

#define TG_SAVE_ARRAY(out, array) tg_save_piece(out, (array).items, (array).count * sizeof *(array).items)
#define TG_RESTORE_ARRAY(saved, array) \
    ((array).items = tg_restore_piece(saved, sizeof *(array).items, &(array).count), \
     (array).capacity = (array).count)

#endif
