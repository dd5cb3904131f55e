/* Reads the step summaries of --capture monitor (core/summaries.h). A reader takes either those of steps or
 * the timed ones, as a series in which each has a number that is equal on all ranks. */
#ifndef TG_STORE_SUMMARIES_H
#define TG_STORE_SUMMARIES_H

#include "store/cursor.h"

/* It reads only the index. */
bool tg_has_summaries(const struct tg_trace *trace);

/* The selected summaries. It borrows the trace, and owns its batch. */
struct tg_summary_series {
    const struct tg_trace *trace;
    struct tg_selection selection; /* Its windows do not count. */
    bool are_steps;
    /* No number lies outside these, and they are empty if nothing is selected. A timed summary's number
     * counts from the trace's origin. */
    struct tg_interval numbers;
    int64_t rows; /* The selected batches have this many. */
    struct tg_batch batch;
};

/* Chooses the steps if the selection has any. Returns false, with a message, if the trace is damaged. The
 * series needs tg_summary_series_free even then. */
bool tg_open_summaries(struct tg_summary_series *series, const struct tg_trace *trace,
                       const struct tg_selection *selection);
void tg_summary_series_free(struct tg_summary_series *series);

/* Sets `found` to whether the series has any summary of the rank. Returns false if the trace is damaged. */
bool tg_rank_has_summaries(struct tg_summary_series *series, int rank, bool *found);

/* The pointers are valid until the series next loads a batch. */
struct tg_step_summary {
    const struct tg_batch *batch;
    int64_t number, start, length;
    const struct tg_summary_row *rows, *end; /* These follow its length. */
    bool opens_batch;                        /* No earlier summary of its batch is selected. */
};

/* Where the reading of one rank goes on. A zeroed one is at the start. */
struct tg_summary_place {
    size_t batch, row;
    bool is_within; /* A summary of that batch has been taken. */
};

/* Calls `visit` for the rank's summaries from `place` on, in the order of time. If that returns false, the
 * reading stops, and `place` is at that summary. Returns false, with a message, if the trace is damaged. */
bool tg_read_summaries(struct tg_summary_series *series, int rank, struct tg_summary_place *place,
                       bool (*visit)(void *context, const struct tg_step_summary *summary), void *context);

#endif
