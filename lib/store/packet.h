/* A packet is a batch and some notes, with the columns already in the form of HDF5 chunks, so that rank 0
 * stores it without inflating it. Packets lie end to end in outboxes, the inbox and parts files. */
#ifndef TG_STORE_PACKET_H
#define TG_STORE_PACKET_H

#include "store/schema.h"

/* Then each note table's rows; then for each table, column and chunk, a 32-bit size and that many bytes.
 * A chunk of zeros has size 0. */
struct tg_packet_header {
    uint32_t magic;
    uint32_t checksum; /* of all that follows it */
    uint64_t size;     /* with this header */
    uint64_t job;
    struct tg_batch_row row; /* but for `first` */
    uint32_t note_counts[TG_NOTE_TABLE_COUNT + 1];
};

struct tg_notes {
    struct tg_bytes tables[TG_NOTE_TABLE_COUNT];
};

/* `row` is the table's struct from core/notes.h. */
void tg_notes_add(struct tg_notes *notes, enum tg_plain_table table, const void *row);
bool tg_notes_are_empty(const struct tg_notes *notes);
void tg_notes_clear(struct tg_notes *notes);
void tg_notes_free(struct tg_notes *notes);

/* Takes rank, window, number, final and shift from `row`. Sorts the batch and shifts its times. */
void tg_packet_encode(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row, struct tg_batch *batch,
                      const struct tg_notes *notes);

/* The same, for a job whose trace has an earlier revision of the schema. */
void tg_packet_encode_as(int revision, struct tg_bytes *packet, uint64_t job, struct tg_batch_row row,
                         struct tg_batch *batch, const struct tg_notes *notes);

/* Sets what tg_packet_encode takes from `row`, and the job, leaving the stored times as they are. */
void tg_packet_address(struct tg_bytes *packet, uint64_t job, struct tg_batch_row row);

enum tg_packet_result {
    TG_PACKET_READ,
    TG_PACKET_PARTIAL, /* it does not end before `end` */
    TG_PACKET_DAMAGED,
};

/* Reads and checks the packet at this offset, so that walking it is safe. */
enum tg_packet_result tg_packet_read(int file, uint64_t offset, uint64_t end, struct tg_bytes *packet);

struct tg_packet_visitor {
    void *context;
    bool (*notes)(void *context, enum tg_plain_table table, const void *rows, size_t count);
    bool (*chunk)(void *context, enum tg_batch_table table, size_t column, size_t index, const void *data,
                  size_t size);
};

/* False if the packet is malformed or a visit fails. Chunks of zeros are not visited. */
bool tg_packet_walk(const struct tg_bytes *packet, const struct tg_packet_visitor *visitor);

#endif
