/* A batch is some events of one rank in one window, with everything they refer to. It is the unit of packing,
 * storing and reading. A zeroed batch is empty. */
#ifndef TG_CORE_BATCH_H
#define TG_CORE_BATCH_H

#include "core/model.h"
#include "core/names.h"
#include "core/samples.h"
#include "core/summaries.h"

struct tg_batch {
    TG_ARRAY(struct tg_event) events;
    TG_ARRAY(struct tg_arg) args;
    TG_ARRAY(struct tg_operation) operations;
    TG_ARRAY(struct tg_track) tracks;
    TG_ARRAY(struct tg_communicator) communicators;
    TG_ARRAY(struct tg_rank_range) members;
    struct tg_names strings;

    /* A batch that has these has no events. */
    TG_ARRAY(struct tg_place) places;
    TG_ARRAY(struct tg_frame) frames;
    TG_ARRAY(struct tg_sample) samples;
    TG_ARRAY(struct tg_thread_time) thread_times;
    TG_ARRAY(struct tg_reading) readings;
    TG_ARRAY(struct tg_summary_row) summaries;

    /* While a batch is built, these map a hash of each row's identity to its index plus one. */
    struct tg_map track_index, communicator_index;
};

static inline const char *tg_batch_string(const struct tg_batch *batch, int64_t id)
{
    return tg_names_get(&batch->strings, (uint32_t)id);
}

/* This is quicker than strcmp where the text is a literal. */
static inline bool tg_batch_string_is(const struct tg_batch *batch, uint32_t id, const char *text)
{
    return tg_names_length(&batch->strings, id) == __builtin_strlen(text) &&
           __builtin_memcmp(tg_batch_string(batch, id), text, __builtin_strlen(text)) == 0;
}

/* A track has the same key in all batches of its rank. */
static inline uint64_t tg_track_key(const struct tg_track *track)
{
    return tg_hash_mix(tg_hash_mix((uint64_t)track->process, (uint64_t)track->id), (uint64_t)track->device);
}

uint32_t tg_batch_add_track(struct tg_batch *batch, struct tg_track track);

/* Returns the communicator's index, or TG_NONE if it has not been added. */
int64_t tg_batch_find_communicator(const struct tg_batch *batch, uint64_t id);
uint32_t tg_batch_add_communicator(struct tg_batch *batch, uint64_t id, enum tg_library library,
                                   const struct tg_rank_range *rank_ranges, uint32_t rank_range_count);

/* These copy a row of another batch, with all that it refers to except the name of its track. The first
 * returns the row's new index, and adds it only if it is new. */
uint32_t tg_batch_copy_communicator(struct tg_batch *to, const struct tg_batch *from, size_t index);
void tg_batch_copy_event(struct tg_batch *to, const struct tg_batch *from, const struct tg_event *event);

/* The event takes the last `arg_count` arguments and `operation_count` operations that were appended. */
void tg_batch_add_event(struct tg_batch *batch, struct tg_event event);

bool tg_batch_is_full(const struct tg_batch *batch);

/* Compares events by their start. Of two that start together the longer comes first, so that parents precede
 * their children, and then a launch comes before its GPU work. */
int tg_event_order(const struct tg_event *a, const struct tg_event *b);

/* Sorts the events by tg_event_order, and their arguments and operations with them. */
void tg_batch_sort(struct tg_batch *batch);

/* These complete tables that were read from a file, by filling in the fields that are not stored. They return
 * false if an index or an enum is out of range. */
bool tg_batch_link(struct tg_batch *batch, int world_size);
bool tg_batch_link_communicators(struct tg_batch *batch, int world_size);

void tg_batch_free(struct tg_batch *batch);

/* Returns the event's first argument of this key and type, or NULL. */
const struct tg_arg *tg_find_arg(const struct tg_batch *batch, const struct tg_event *event, const char *key,
                                 enum tg_arg_type type);

/* Returns how many calls the event stands for, which is 1 unless it merges polls or garbage
 * collections. The batch needs its arguments. */
int64_t tg_calls_in(const struct tg_batch *batch, const struct tg_event *event);

#endif
