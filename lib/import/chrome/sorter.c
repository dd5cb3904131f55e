#include "import/chrome/sorter.h"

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

static const struct tg_file_record *record_at(const struct tg_bytes *bytes, size_t offset)
{
    return (const struct tg_file_record *)(bytes->items + offset);
}

/* In a run, each record is preceded by its partition, as 64 bits. */
static void write_run(struct tg_sorter *sorter)
{
    struct tg_sorted_run run = {.unread.offset = sorter->scratch.size};
    struct tg_bytes pending = {0};
    TG_SORT(sorter->keys, compare_keys);
    for (size_t i = 0; i < sorter->keys.count; i++) {
        const struct tg_file_record *record = record_at(&sorter->records, sorter->keys.items[i].position);
        tg_bytes_append(&pending, &(uint64_t){sorter->keys.items[i].partition}, sizeof(uint64_t));
        tg_bytes_append(&pending, record, record->size);
        if (pending.count >= MAX_IO_SIZE || i + 1 == sorter->keys.count) {
            run.unread.size += tg_scratch_append(&sorter->scratch, pending.items, pending.count).size;
            pending.count = 0;
        }
    }
    free(pending.items);
    TG_APPEND(sorter->runs, run);
    sorter->records.count = sorter->keys.count = 0;
}

void tg_sorter_add(struct tg_sorter *sorter, const struct tg_draft *draft, uint32_t partition)
{
    if (sorter->records.count >= RUN_SIZE)
        write_run(sorter);
    TG_APPEND(sorter->keys, (struct tg_sort_key){draft->start, draft->duration, partition,
                                                 (uint32_t)sorter->records.count});
    tg_draft_pack(draft, &sorter->records);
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

static const struct tg_file_record *head(const struct tg_sorted_run *run)
{
    return record_at(&run->buffer, run->next + sizeof(uint64_t));
}

static bool read_key(struct tg_sorter *sorter, uint32_t index, struct tg_sort_key *key)
{
    struct tg_sorted_run *run = &sorter->runs.items[index];
    uint64_t partition;
    if (!load(sorter, run, sizeof partition + sizeof(struct tg_file_record)) ||
        !load(sorter, run, sizeof partition + head(run)->size))
        return false;
    memcpy(&partition, run->buffer.items + run->next, sizeof partition);
    *key = (struct tg_sort_key){head(run)->start, head(run)->duration, (uint32_t)partition, index};
    return true;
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
    struct tg_sorted_run *run = &sorter->runs.items[heap->position];
    run->next += sizeof(uint64_t) + head(run)->size;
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

const struct tg_file_record *tg_sorter_next(struct tg_sorter *sorter)
{
    bool merges = sorter->runs.count > 0;
    size_t index = sorter->given++;
    if (index == 0 && merges)
        start_merging(sorter);
    if (index == 0)
        TG_SORT(sorter->keys, compare_keys);
    if (!merges)
        return index < sorter->keys.count ? record_at(&sorter->records, sorter->keys.items[index].position)
                                          : NULL;
    if (index > 0 && sorter->keys.count > 0)
        advance_heap(sorter);
    return sorter->keys.count > 0 ? head(&sorter->runs.items[sorter->keys.items->position]) : NULL;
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
