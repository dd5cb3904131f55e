/* Reads one rank's events in the order of time, with parents before their children. Every analysis and export
 * reads a trace this way. Only the batches that overlap in time are in memory at once. */
#ifndef TG_STORE_CURSOR_H
#define TG_STORE_CURSOR_H

#include "core/text.h"
#include "store/load.h"

/* A zeroed selection is the whole trace. */
struct tg_selection {
    const char *ranks, *windows; /* These are lists such as "0,4-7" (core/text.h). */
    struct tg_interval steps;
    /* This is the time since the trace's origin, or all of it if its end is 0. An event that crosses one of
     * its edges is cut there, and is unfinished if it loses its end. */
    struct tg_interval elapsed;
    struct tg_interval times; /* It selects the events that overlap it, or all if its end is 0. */

    /* These let the cursor save work. The events that the reader does get keep their order. */
    bool without_args; /* Events may lack their arguments, except those in `wanted_args`. */
    struct tg_wanted_args wanted_args;
    bool only_communication; /* Events may be left out unless they have an operation or are an empty poll. */
};

bool tg_selects_rank(const struct tg_trace *trace, const struct tg_selection *selection, int rank);

/* Whether the batch may hold selected events. Its rank is not looked at. */
bool tg_selects_batch(const struct tg_trace *trace, const struct tg_selection *selection,
                      const struct tg_batch_row *row);

/* Returns `elapsed` on the trace's clock. Without one it returns all time. */
struct tg_interval tg_selected_time(const struct tg_trace *trace, const struct tg_selection *selection);

/* Whether the rank was already recording this window when the selected time begins. The windows of a
 * continuous trace count as one. */
bool tg_cuts_into(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                  int32_t window);

/* An event with its surroundings. The pointers are valid only during the visit. */
struct tg_item {
    const struct tg_batch *batch;
    const struct tg_event *event;
    const struct tg_track *track;
    const char *name;
    int32_t window;
    const struct tg_batch_row *row; /* It identifies the batch, whose memory the cursor reuses. */
};

/* Calls `visit` for each selected event of the rank, until that returns false. Returns false then, and also
 * if the trace is damaged. */
bool tg_for_each_event(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context);

/* Sets `found` to whether any event is selected. Returns false if the trace is damaged. */
bool tg_selects_events(const struct tg_trace *trace, const struct tg_selection *selection, bool *found);

#endif
