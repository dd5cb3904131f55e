/* Reads one rank's events in time order, parents before children, holding only the batches that overlap. */
#ifndef TG_STORE_CURSOR_H
#define TG_STORE_CURSOR_H

#include "core/text.h"
#include "store/trace.h"

/* A zeroed selection is the whole trace. */
struct tg_selection {
    const char *ranks, *windows; /* lists (core/text.h) */
    struct tg_interval steps;
    struct tg_interval times; /* events that overlap it; all if its end is 0 */

    /* What the reader has no use for. The events that it does get keep their order. */
    bool without_args; /* events may lack theirs, but for those in `wanted_args` */
    struct tg_wanted_args wanted_args;
    bool only_communication; /* events that have no operation and are no empty poll may be left out */
};

bool tg_selects_rank(const struct tg_trace *trace, const struct tg_selection *selection, int rank);

/* Valid until the cursor moves. */
struct tg_item {
    const struct tg_batch *batch;
    const struct tg_event *event;
    const struct tg_track *track;
    const char *name;
    int32_t window;
    const struct tg_batch_row *row; /* tells one batch from the next, whose address may be the same */
};

/* Calls `visit` for each selected event of the rank, until it returns false. False also for a damaged trace.
 */
bool tg_for_each_event(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context);

#endif
