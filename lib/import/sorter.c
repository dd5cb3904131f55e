#include "import/sorter.h"

#include <string.h>

enum {
    RUN_SIZE = 4 << 20,
    MAX_IO_SIZE = 128 << 10,
    MIN_IO_SIZE = 1 << 10,
};

static inline bool precedes(const struct tg_sort_key *a, const struct tg_sort_key *b)
{
    return a->partition != b->partition ? a->partition < b->partition
           : a->start != b->start       ? a->start < b->start
           : a->duration != b->duration ? a->duration > b->duration
                                        : a->position < b->position;
}

static int compare_keys(const void *a, const void *b)
{
    if (precedes(a, b))
        return -1;
    return precedes(b, a) ? 1 : 0;
}

static void end_record(struct tg_sorter *sorter)
{
    if (sorter->keys.count > 0)
        TG_LAST(sorter->keys).size = sorter->records.count - TG_LAST(sorter->keys).position;
}

/* In a run, each record is preceded by its key. */
static void write_run(struct tg_sorter *sorter)
{
    struct tg_sorted_run run = {.unread.offset = sorter->scratch.size};
    struct tg_bytes pending = {0};
    TG_SORT(sorter->keys, compare_keys);
    for (size_t i = 0; i < sorter->keys.count; i++) {
        const struct tg_sort_key *key = &sorter->keys.items[i];
        tg_bytes_append(&pending, key, sizeof *key);
        tg_bytes_append(&pending, sorter->records.items + key->position, key->size);
        if (pending.count >= MAX_IO_SIZE || i + 1 == sorter->keys.count) {
            run.unread.size += tg_scratch_append(&sorter->scratch, pending.items, pending.count).size;
            pending.count = 0;
        }
    }
    free(pending.items);
    TG_APPEND(sorter->runs, run);
    sorter->records.count = sorter->keys.count = 0;
}

struct tg_bytes *tg_sorter_add(struct tg_sorter *sorter, uint32_t partition, int64_t start, int64_t duration)
{
    end_record(sorter);
    if (sorter->records.count >= RUN_SIZE)
        write_run(sorter);
    TG_APPEND(sorter->keys,
              (struct tg_sort_key){start, duration, partition, (uint32_t)sorter->records.count});
    return &sorter->records;
}

/* Makes the run's buffer hold this many bytes from `next` on. */
static bool load(struct tg_sorter *sorter, struct tg_sorted_run *run, size_t wanted)
{
    size_t kept = run->buffer.count - run->next;
    if (kept >= wanted)
        return true;
    size_t share = TG_MAX(TG_MIN(RUN_SIZE / sorter->runs.count, MAX_IO_SIZE), MIN_IO_SIZE);
    struct tg_scratch_extent piece = {run->unread.offset,
                                      TG_MIN(TG_MAX(wanted, share) - kept, run->unread.size)};
    TG_RESERVE(run->buffer, kept + piece.size);
    memmove(run->buffer.items, run->buffer.items + run->next, kept);
    run->next = 0;
    run->buffer.count = kept + piece.size;
    run->unread = (struct tg_scratch_extent){piece.offset + piece.size, run->unread.size - piece.size};
    return run->buffer.count >= wanted && tg_scratch_read(&sorter->scratch, piece, run->buffer.items + kept);
}

static bool read_key(struct tg_sorter *sorter, uint32_t index, struct tg_sort_key *key)
{
    struct tg_sorted_run *run = &sorter->runs.items[index];
    if (!load(sorter, run, sizeof *key))
        return false;
    memcpy(key, run->buffer.items + run->next, sizeof *key);
    key->position = index;
    run->next += sizeof *key;
    return load(sorter, run, key->size);
}

static void start_merging(struct tg_sorter *sorter)
{
    write_run(sorter);
    free(sorter->records.items);
    sorter->records = (struct tg_bytes){0};
    for (uint32_t i = 0; i < sorter->runs.count; i++) {
        struct tg_sort_key key;
        if (read_key(sorter, i, &key))
            TG_APPEND(sorter->keys, key);
    }
}

static void advance_heap(struct tg_sorter *sorter)
{
    struct tg_sort_key *heap = sorter->keys.items, key;
    sorter->runs.items[heap->position].next += heap->size;
    if (!read_key(sorter, heap->position, &key))
        key = heap[--sorter->keys.count];
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < sorter->keys.count; hole = child) {
        if (child + 1 < sorter->keys.count && precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!precedes(&heap[child], &key))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = key;
}

const void *tg_sorter_next(struct tg_sorter *sorter)
{
    bool merges = sorter->runs.count > 0;
    size_t index = sorter->given++;
    if (index == 0) {
        end_record(sorter);
        if (merges)
            start_merging(sorter);
        TG_SORT(sorter->keys, compare_keys);
    }
    if (!merges)
        return index < sorter->keys.count ? sorter->records.items + sorter->keys.items[index].position : NULL;
    if (index > 0 && sorter->keys.count > 0)
        advance_heap(sorter);
    if (sorter->keys.count == 0)
        return NULL;
    const struct tg_sorted_run *run = &sorter->runs.items[sorter->keys.items->position];
    return run->buffer.items + run->next;
}

void tg_sorter_free(struct tg_sorter *sorter)
{
    for (size_t i = 0; i < sorter->runs.count; i++)
        free(sorter->runs.items[i].buffer.items);
    free(sorter->runs.items);
    free(sorter->keys.items);
    free(sorter->records.items);
    tg_scratch_close(&sorter->scratch);
}
