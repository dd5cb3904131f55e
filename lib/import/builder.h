/* Gathers a recording's events into batches, and sends each to the scratch file when it is full. */
#ifndef TG_IMPORT_BUILDER_H
#define TG_IMPORT_BUILDER_H

#include "core/batch.h"
#include "import/recording.h"

struct tg_late_arg {
    struct tg_arg arg;
    uint32_t event, order;
};

struct tg_builder {
    const struct tg_interned *interned;
    struct tg_scratch *scratch;
    struct tg_recording *recording;
    bool holds;

    struct tg_batch batch;
    int64_t first_event;    /* of the batch, among all that this builder has had */
    uint32_t *string_cache; /* plus one */
    TG_ARRAY(struct tg_late_arg) late_args;
    struct tg_bytes packet;
};

uint32_t tg_builder_string(struct tg_builder *builder, const struct tg_file_record *record, uint32_t string);

/* The event of this number, or NULL if its batch has gone. */
struct tg_event *tg_builder_event(struct tg_builder *builder, int64_t number);

/* For an event that is still here. */
void tg_builder_add_arg(struct tg_builder *builder, int64_t number, struct tg_arg arg);

/* Flushes a full batch before an event that starts at this time. */
void tg_builder_make_room(struct tg_builder *builder, int64_t start);

void tg_builder_flush(struct tg_builder *builder);
void tg_builder_free(struct tg_builder *builder);

/* Reads a held batch back, with its events in the order in which they were added. */
bool tg_load_held(struct tg_scratch *scratch, struct tg_scratch_extent extent, struct tg_batch *batch);

#endif
