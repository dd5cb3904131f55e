/* Builds one rank trace from the events that a format reads, in memory that does not grow with them.
 *
 * The builder fills three batches, and sends each to the scratch file when it is full. A format calls:
 *
 *   tg_builder_start(&builder, task->scratch, rank);
 *   for each event, in the order of their starts:
 *       open = tg_builder_batch_for(&builder, &event, communicates);
 *       add the event's name, track and arguments to open->batch, with core/batch.h
 *       number = tg_builder_add_event(&builder, open, event);
 *   TG_APPEND(task->rank_traces, tg_builder_finish(&builder));
 *
 * The format sets the rest of `builder.rank_trace`, such as its host. For an event that communicates, it
 * appends a tg_blocking_operation to the rank trace's operations, with a group from tg_rank_trace_add_group.
 * Times are nanoseconds, and lie within TG_MAX_TIME of 0. */
#ifndef TG_IMPORT_BUILDER_H
#define TG_IMPORT_BUILDER_H

#include "core/batch.h"
#include "import/rank_trace.h"

/* An argument that was added after later events had theirs. */
struct tg_late_arg {
    struct tg_arg arg;
    uint32_t event, order;
};

/* A batch that is being filled. Events are numbered on from one filling to the next. */
struct tg_open_batch {
    struct tg_batch batch;
    int64_t first_event;    /* the number of the batch's first event */
    uint32_t *string_cache; /* It maps the format's string ids to the batch's, plus one. */
    TG_ARRAY(struct tg_late_arg) late_args;
};

struct tg_builder {
    struct tg_scratch *scratch;
    struct tg_batch_sink sink; /* It is optional. */
    struct tg_rank_trace rank_trace;
    struct tg_open_batch held;  /* for events that may communicate */
    struct tg_open_batch marks; /* for marks, counters and spans, whose arguments alone `summary` reads */
    struct tg_open_batch plain; /* for all other events */
    struct tg_bytes packet;
};

/* The rank may be TG_NONE. The layout then chooses one. */
void tg_builder_start(struct tg_builder *builder, struct tg_scratch *scratch, int64_t rank);

/* Returns the batch that is to take this event, after making room in it. It reads the start and the kind. */
struct tg_open_batch *tg_builder_batch_for(struct tg_builder *builder, const struct tg_event *event,
                                           bool communicates);

/* The event owns the last `arg_count` arguments of the batch. Returns the event's number. */
int64_t tg_builder_add_event(struct tg_builder *builder, struct tg_open_batch *open, struct tg_event event);

/* Returns the rank trace, and frees the rest. It must be called after a failure too. */
struct tg_rank_trace tg_builder_finish(struct tg_builder *builder);

static inline int64_t tg_open_batch_next_number(const struct tg_open_batch *open)
{
    return open->first_event + (int64_t)open->batch.events.count;
}

/* Returns the event with this number, or NULL if it has gone to the scratch file. */
struct tg_event *tg_open_batch_event(struct tg_open_batch *open, int64_t number);

/* Adds an argument to an earlier event that is still in the batch. */
void tg_open_batch_add_arg(struct tg_open_batch *open, int64_t number, struct tg_arg arg);

/* Adds a string to the batch, like tg_names_add, for a format that has numbered its strings from 0 to
 * `id_count` less one. The text of an id is hashed only once for each batch. */
uint32_t tg_open_batch_string(struct tg_open_batch *open, uint32_t id, size_t id_count, const char *text);

/* Reads a held batch back, with its events in the order in which they were added. */
bool tg_load_held(struct tg_scratch *scratch, struct tg_scratch_extent extent, struct tg_batch *batch);

#endif
