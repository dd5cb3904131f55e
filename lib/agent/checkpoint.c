#include "agent/checkpoint.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/map.h"

/* This is enough for most checkpoints, so they can still be written when the disk has filled. */
#define RESERVED_BYTES 16384

/* The release seeded the checksum with the size of its control block, and its checkpoints must stay valid. */
#define CHECKSUM_SEED (1562816 + sizeof(pthread_mutex_t))

struct head {
    uint64_t checksum; /* It covers all that follows it. */
    uint64_t number, size;
};

bool tg_checkpoints_open(struct tg_checkpoints *checkpoints, const struct tg_control *control)
{
    *checkpoints = (struct tg_checkpoints){0};
    for (int i = 0; i < 2; i++) {
        struct tg_path path = tg_control_file(control, tg_path_format(TG_FILE_CHECKPOINT "%d", i).text);
        if ((checkpoints->files[i] = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
            return false;
        fallocate(checkpoints->files[i], 0, 0, RESERVED_BYTES);
    }
    return true;
}

static uint64_t checksum_of(const struct tg_bytes *bytes)
{
    return tg_hash_bytes(CHECKSUM_SEED, bytes->items + sizeof(uint64_t), bytes->count - sizeof(uint64_t));
}

struct tg_bytes *tg_checkpoint_begin(struct tg_checkpoints *checkpoints)
{
    checkpoints->bytes.count = 0;
    tg_bytes_append(&checkpoints->bytes, &(struct head){.number = ++checkpoints->number},
                    sizeof(struct head));
    return &checkpoints->bytes;
}

void tg_checkpoint_write(struct tg_checkpoints *checkpoints)
{
    struct tg_bytes *bytes = &checkpoints->bytes;
    struct head *head = (struct head *)bytes->items;
    head->size = bytes->count;
    head->checksum = checksum_of(bytes);
    if (!tg_write_at(checkpoints->files[head->number % 2], bytes->items, bytes->count, 0))
        tg_write_at(checkpoints->files[(head->number + 1) % 2], &(struct head){0}, sizeof *head, 0);
}

static bool read_from(int file, struct tg_bytes *bytes)
{
    struct head head;
    if (!tg_read_at(file, &head, sizeof head, 0) || head.size < sizeof head ||
        head.size > (uint64_t)lseek(file, 0, SEEK_END))
        return false;
    TG_RESERVE(*bytes, head.size);
    bytes->count = head.size;
    return tg_read_at(file, bytes->items, head.size, 0) && checksum_of(bytes) == head.checksum;
}

bool tg_checkpoint_read(struct tg_checkpoints *checkpoints, struct tg_unread *saved)
{
    struct tg_bytes *bytes = &checkpoints->bytes;
    for (int i = 0; i < 2; i++)
        if (read_from(checkpoints->files[i], bytes))
            checkpoints->number = TG_MAX(checkpoints->number, ((struct head *)bytes->items)->number);
    if (checkpoints->number == 0 || !read_from(checkpoints->files[checkpoints->number % 2], bytes))
        return false;
    *saved = (struct tg_unread){bytes->items + sizeof(struct head), bytes->items + bytes->count};
    return true;
}

void tg_save_piece(struct tg_bytes *out, const void *data, size_t size)
{
    tg_bytes_append(out, &size, sizeof size);
    tg_bytes_append(out, data, size);
}

void *tg_restore_piece(struct tg_unread *saved, size_t item_size, size_t *count)
{
    size_t size = 0;
    tg_read_bytes(saved, &size, sizeof size);
    size = TG_MIN(size, (size_t)(saved->end - saved->next));
    void *items = tg_allocate(size, 1);
    tg_read_bytes(saved, items, size);
    *count = size / item_size;
    return items;
}
