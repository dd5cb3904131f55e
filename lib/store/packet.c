#include "store/packet.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/crc.h>
#define crc32_z crc32_gzip_refl
#else
#include <zlib.h>
#endif

#include "core/files.h"
#include "store/chunk.h"

#define MAGIC "TGP"
#define MAX_PACKET_SIZE (UINT64_C(1) << 30)

_Static_assert(sizeof((struct tg_packet_header *)0)->row == offsetof(struct tg_batch_row, first),
               "a packet's header begins a row of the index");

void tg_notes_add(struct tg_notes *notes, enum tg_plain_table table, const void *row)
{
    tg_bytes_append(&notes->tables[table], row, tg_plain_tables[table].row_size);
}

bool tg_notes_are_empty(const struct tg_notes *notes)
{
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        if (notes->tables[table].count > 0)
            return false;
    return true;
}

void tg_notes_clear(struct tg_notes *notes)
{
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        notes->tables[table].count = 0;
}

void tg_notes_free(struct tg_notes *notes)
{
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        free(notes->tables[table].items);
}

static uint32_t checksum_of(const struct tg_bytes *packet)
{
    size_t skipped = offsetof(struct tg_packet_header, size);
    /* Without the revision, one wrong bit could turn a packet into a valid one of another. Packets before
     * revision 5 lack that protection. */
    char revision = ((const struct tg_packet_header *)packet->items)->revision;
    uint32_t seed = revision >= '5' ? (uint32_t)revision : 0;
    return (uint32_t)crc32_z(seed, (const unsigned char *)packet->items + skipped, packet->count - skipped);
}

static inline void shift_and_include(struct tg_batch_row *row, int64_t *start, int64_t duration, int64_t step)
{
    *start -= row->shift;
    row->first_start = TG_MIN(row->first_start, *start);
    row->last_end = TG_MAX(row->last_end, *start + duration);
    row->last_step = TG_MAX(row->last_step, step);
    if (step != TG_NONE && (row->first_step == TG_NONE || step < row->first_step))
        row->first_step = step;
}

static struct tg_batch_row shift_and_summarise(struct tg_batch *batch, struct tg_batch_row row)
{
    row.first_step = row.last_step = TG_NONE;
    row.first_start = INT64_MAX;
    row.last_end = INT64_MIN;
    for (size_t i = 0; i < batch->events.count; i++) {
        struct tg_event *event = &batch->events.items[i];
        shift_and_include(&row, &event->start, event->duration, event->step);
    }
    for (size_t i = 0; i < batch->samples.count; i++)
        shift_and_include(&row, &batch->samples.items[i].time, 0, batch->samples.items[i].step);
    for (size_t i = 0; i < batch->thread_times.count; i++)
        shift_and_include(&row, &batch->thread_times.items[i].start, batch->thread_times.items[i].duration,
                          TG_NONE);
    for (size_t i = 0; i < batch->readings.count; i++)
        shift_and_include(&row, &batch->readings.items[i].start, batch->readings.items[i].duration, TG_NONE);
    for (size_t i = 0; i < batch->summaries.count; i++) {
        struct tg_summary_row *summary = &batch->summaries.items[i];
        shift_and_include(&row, &summary->start, summary->kind == TG_SUMMARY_LENGTH ? summary->value : 0,
                          summary->step);
    }
    if (row.first_start == INT64_MAX)
        row.first_start = row.last_end = 0;
    return row;
}

/* New tables go at the end, so a revision has the first so many of them. */
static size_t tables_in(int revision, const struct tg_table *tables, size_t count)
{
    while (tables[count - 1].since > revision)
        count--;
    return count;
}

static size_t size_of_note_counts(size_t note_tables)
{
    return (note_tables + 1) / 2 * sizeof(uint64_t);
}

void tg_packet_encode_as(int revision, struct tg_bytes *packet, uint64_t job, struct tg_batch_row row,
                         struct tg_batch *batch, const struct tg_notes *notes)
{
    assert(revision >= 1 && revision <= TG_REVISION);
    tg_batch_sort(batch);
    row = shift_and_summarise(batch, row);
    struct tg_packet_header header = {.magic = MAGIC, .revision = (char)('0' + revision), .job = job};
    memcpy(&header.row, &row, sizeof header.row);

    size_t batch_tables = tables_in(revision, tg_batch_tables, TG_BATCH_TABLE_COUNT);
    size_t note_tables = tables_in(revision, tg_plain_tables, TG_NOTE_TABLE_COUNT);
    uint64_t chunk_rows[TG_BATCH_TABLE_COUNT], counts[TG_BATCH_TABLE_COUNT];
    uint32_t note_counts[TG_NOTE_TABLE_COUNT + 1] = {0};
    for (size_t table = 0; table < batch_tables; table++) {
        counts[table] = tg_batch_rows(batch, table).count;
        chunk_rows[table] = tg_choose_chunk_rows(&tg_batch_tables[table], revision, counts[table]);
    }
    for (size_t table = 0; table < note_tables; table++)
        note_counts[table] = (uint32_t)(notes->tables[table].count / tg_plain_tables[table].row_size);
    packet->count = 0;
    tg_bytes_append(packet, &header, sizeof header);
    tg_bytes_append(packet, chunk_rows, batch_tables * sizeof *chunk_rows);
    tg_bytes_append(packet, counts, batch_tables * sizeof *counts);
    tg_bytes_append(packet, note_counts, size_of_note_counts(note_tables));

    struct tg_layout layout;
    for (size_t table = 0; table < note_tables; table++) {
        tg_layout_of(&layout, &tg_plain_tables[table], revision, 0);
        tg_rows_store(&layout, notes->tables[table].items, note_counts[table], packet);
    }
    for (size_t table = 0; table < batch_tables; table++) {
        tg_layout_of(&layout, &tg_batch_tables[table], revision, chunk_rows[table]);
        tg_chunks_append(packet, &layout, tg_batch_rows(batch, table));
    }
    struct tg_packet_header *written = (struct tg_packet_header *)packet->items;
    written->size = packet->count;
    written->checksum = checksum_of(packet);
}

void tg_packet_encode(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row, struct tg_batch *batch,
                      const struct tg_notes *notes)
{
    tg_packet_encode_as(TG_REVISION, packet, job, row, batch, notes);
}

void tg_packet_address(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row)
{
    struct tg_packet_header *header = (struct tg_packet_header *)packet->items;
    header->job = job;
    memcpy(&header->row, &row, offsetof(struct tg_batch_row, first_start));
    header->checksum = checksum_of(packet);
}

/* Returns the size of the packet at this offset, or 0 if no header can be read there. */
static uint64_t size_at(int file, uint64_t offset)
{
    struct tg_packet_header header;
    bool valid = tg_read_at(file, &header, sizeof header, offset) &&
                 memcmp(header.magic, MAGIC, sizeof header.magic) == 0 && header.size >= sizeof header &&
                 header.size <= MAX_PACKET_SIZE;
    return valid ? header.size : 0;
}

enum tg_packet_result tg_packet_read(int file, uint64_t offset, uint64_t end, struct tg_bytes *packet)
{
    if (end - offset < sizeof(struct tg_packet_header))
        return TG_PACKET_PARTIAL;
    uint64_t size = size_at(file, offset);
    if (size == 0)
        return TG_PACKET_DAMAGED;
    if (end - offset < size)
        return TG_PACKET_PARTIAL;
    TG_RESERVE(*packet, size);
    packet->count = size;
    bool valid = tg_read_at(file, packet->items, size, offset) &&
                 ((struct tg_packet_header *)packet->items)->checksum == checksum_of(packet) &&
                 tg_packet_parse(packet, &(struct tg_packet_contents){0});
    return valid ? TG_PACKET_READ : TG_PACKET_DAMAGED;
}

int64_t tg_packet_count_after(int file, uint64_t offset, uint64_t end)
{
    struct tg_packet_header header = {.row.number = -1};
    while (offset < end && tg_read_at(file, &header, sizeof header, offset) && header.size > 0)
        offset += header.size;
    return header.row.number + 1;
}

/* Takes the first `size` bytes off the view. Returns NULL if it has fewer. */
static const char *take(struct tg_packet_view *unread, size_t size)
{
    if (size > unread->size)
        return NULL;
    const char *taken = unread->data;
    *unread = (struct tg_packet_view){taken + size, unread->size - size};
    return taken;
}

static bool take_copy(struct tg_packet_view *unread, void *copy, size_t size)
{
    const char *taken = take(unread, size);
    if (taken)
        memcpy(copy, taken, size);
    return taken != NULL;
}

struct tg_packet_view tg_packet_take_chunk(struct tg_packet_view *chunks)
{
    uint32_t size;
    if (!take_copy(chunks, &size, sizeof size))
        return (struct tg_packet_view){0};
    return (struct tg_packet_view){take(chunks, size), size};
}

static bool parse_table(struct tg_packet_view *unread, struct tg_packet_contents *contents, size_t table,
                        uint64_t chunk_rows, uint64_t count)
{
    struct tg_layout layout;
    if (count > TG_MAX_BATCH_ROWS ||
        !tg_layout_of(&layout, &tg_batch_tables[table], contents->revision, chunk_rows))
        return false;
    contents->row.count[table] = (int64_t)count;
    contents->row.chunk_rows[table] = (uint16_t)layout.chunk_rows;
    const char *first = unread->data;
    for (size_t left = layout.dataset_count * tg_layout_chunks(&layout, count); left > 0; left--)
        if (!tg_packet_take_chunk(unread).data)
            return false;
    contents->chunks[table] = (struct tg_packet_view){first, (size_t)(unread->data - first)};
    return true;
}

bool tg_packet_parse(const struct tg_bytes *packet, struct tg_packet_contents *contents)
{
    struct tg_packet_view unread = {packet->items, packet->count};
    struct tg_packet_header header;
    if (!take_copy(&unread, &header, sizeof header))
        return false;
    int revision = header.revision - '0';
    if (revision < 1 || revision > TG_REVISION)
        return false;
    *contents = (struct tg_packet_contents){revision};
    memcpy(&contents->row, &header.row, sizeof header.row);

    size_t batch_tables = tables_in(revision, tg_batch_tables, TG_BATCH_TABLE_COUNT);
    size_t note_tables = tables_in(revision, tg_plain_tables, TG_NOTE_TABLE_COUNT);
    uint64_t chunk_rows[TG_BATCH_TABLE_COUNT], counts[TG_BATCH_TABLE_COUNT];
    uint32_t note_counts[TG_NOTE_TABLE_COUNT + 1];
    if (!take_copy(&unread, chunk_rows, batch_tables * sizeof *chunk_rows) ||
        !take_copy(&unread, counts, batch_tables * sizeof *counts) ||
        !take_copy(&unread, note_counts, size_of_note_counts(note_tables)))
        return false;
    for (size_t table = 0; table < note_tables; table++) {
        struct tg_layout layout;
        tg_layout_of(&layout, &tg_plain_tables[table], revision, 0);
        contents->note_counts[table] = note_counts[table];
        contents->notes[table] = take(&unread, note_counts[table] * layout.row_size);
        if (!contents->notes[table])
            return false;
    }
    for (size_t table = 0; table < batch_tables; table++)
        if (!parse_table(&unread, contents, table, chunk_rows[table], counts[table]))
            return false;
    return unread.size == 0;
}
