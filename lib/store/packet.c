#include "store/packet.h"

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

/* Changes with the layout of packets or of any table. */
#define MAGIC 0x31504754U
#define LARGEST_PACKET (UINT64_C(1) << 30)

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
    return (uint32_t)crc32_z(0, (const unsigned char *)packet->items + skipped, packet->count - skipped);
}

static void shift_and_summarise(struct tg_batch *batch, struct tg_batch_row *row)
{
    row->first_step = row->last_step = TG_NONE;
    for (size_t i = 0; i < batch->events.count; i++) {
        struct tg_event *event = &batch->events.items[i];
        event->start -= row->shift;
        row->last_end = i == 0 ? tg_event_end(event) : TG_MAX(row->last_end, tg_event_end(event));
        row->last_step = TG_MAX(row->last_step, event->step);
        if (event->step != TG_NONE && (row->first_step == TG_NONE || event->step < row->first_step))
            row->first_step = event->step;
    }
    row->first_start = batch->events.count ? batch->events.items[0].start : 0;
}

void tg_packet_encode(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row, struct tg_batch *batch,
                      const struct tg_notes *notes)
{
    tg_batch_sort(batch);
    shift_and_summarise(batch, &row);
    struct tg_packet_header header = {.magic = MAGIC, .job = job, .row = row};
    packet->count = 0;
    tg_bytes_append(packet, &header, sizeof header);

    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++) {
        header.note_counts[table] = (uint32_t)(notes->tables[table].count / tg_plain_tables[table].row_size);
        tg_bytes_append(packet, notes->tables[table].items, notes->tables[table].count);
    }
    for (int index = 0; index < TG_BATCH_TABLE_COUNT; index++) {
        const struct tg_table *table = &tg_batch_tables[index];
        struct tg_rows rows = tg_batch_rows(batch, index);
        header.row.count[index] = (int64_t)rows.count;
        tg_chunks_append(packet, table, rows);
    }

    header.size = packet->count;
    memcpy(packet->items, &header, sizeof header);
    ((struct tg_packet_header *)packet->items)->checksum = checksum_of(packet);
}

void tg_packet_encode_as(int revision, struct tg_bytes *packet, uint64_t job, struct tg_batch_row row,
                         struct tg_batch *batch, const struct tg_notes *notes)
{
    (void)revision;
    tg_packet_encode(packet, job, row, batch, notes);
}

void tg_packet_address(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row)
{
    struct tg_packet_header *header = (struct tg_packet_header *)packet->items;
    header->job = job;
    memcpy(&header->row, &row, offsetof(struct tg_batch_row, first_start));
    header->checksum = checksum_of(packet);
}

/* 0 if no header can be read there. */
static uint64_t size_at(int file, uint64_t offset)
{
    struct tg_packet_header header;
    bool valid = tg_read_at(file, &header, sizeof header, offset) && header.magic == MAGIC &&
                 header.size >= sizeof header && header.size <= LARGEST_PACKET;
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
                 tg_packet_walk(packet, &(struct tg_packet_visitor){0});
    return valid ? TG_PACKET_READ : TG_PACKET_DAMAGED;
}

/* The next `size` bytes, or NULL past the end. */
static const char *take(const struct tg_bytes *packet, size_t *offset, size_t size)
{
    if (size > packet->count - *offset)
        return NULL;
    *offset += size;
    return packet->items + *offset - size;
}

static bool walk_table(const struct tg_bytes *packet, size_t *offset, enum tg_batch_table index,
                       const struct tg_packet_visitor *visitor)
{
    const struct tg_table *table = &tg_batch_tables[index];
    uint64_t rows = (uint64_t)((const struct tg_packet_header *)packet->items)->row.count[index];
    if (rows > TG_MAX_BATCH_ROWS)
        return false;
    for (size_t column = 0; table->columns[column].name; column++) {
        for (size_t chunk = 0; chunk < tg_table_chunks(table, rows); chunk++) {
            uint32_t size;
            const char *data = take(packet, offset, sizeof size);
            if (!data)
                return false;
            memcpy(&size, data, sizeof size);
            data = take(packet, offset, size);
            if (!data || (size > 0 && visitor->chunk &&
                          !visitor->chunk(visitor->context, index, column, chunk, data, size)))
                return false;
        }
    }
    return true;
}

bool tg_packet_walk(const struct tg_bytes *packet, const struct tg_packet_visitor *visitor)
{
    const struct tg_packet_header *header = (const struct tg_packet_header *)packet->items;
    size_t offset = sizeof *header;
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++) {
        size_t count = header->note_counts[table];
        const char *rows = take(packet, &offset, count * tg_plain_tables[table].row_size);
        if (!rows || (visitor->notes && !visitor->notes(visitor->context, table, rows, count)))
            return false;
    }
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++)
        if (!walk_table(packet, &offset, table, visitor))
            return false;
    return offset == packet->count;
}
