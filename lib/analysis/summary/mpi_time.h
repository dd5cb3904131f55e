/* Works out how long one rank ran between MPI_Init and MPI_Finalize, how much of that it spent in MPI, and on
 * what. Calls can overlap, so each time is the length of a union of intervals. A reader takes the rank's
 * events one by one, and fills an array of figures that the caller owns. */
#ifndef TG_ANALYSIS_SUMMARY_MPI_TIME_H
#define TG_ANALYSIS_SUMMARY_MPI_TIME_H

#include "analysis/summary/wait_states.h"

/* X(enumerator, key in JSON). docs/summary.md defines them. */
#define TG_MPI_FIGURES(X) \
    X(TG_MPI_CALLS, "calls") \
    X(TG_MPI_SPAN, "span_ns") \
    X(TG_MPI_INSIDE, "mpi_ns") \
    X(TG_MPI_LATE_SENDER, "late_sender_ns") \
    X(TG_MPI_LATE_RECEIVER, "late_receiver_ns") \
    X(TG_MPI_COLLECTIVE_WAIT, "collective_wait_ns") \
    X(TG_MPI_UNCLEAR, "unclear_ns") \
    X(TG_MPI_IO, "io_ns") \
    X(TG_MPI_OTHER, "other_ns") \
    X(TG_MPI_INIT, "init_ns") \
    X(TG_MPI_FINALIZE, "finalize_ns")

enum tg_mpi_figure {
    TG_MPI_FIGURES(TG_ENUMERATOR) TG_MPI_FIGURE_COUNT
};

struct tg_mpi_time {
    bool uses_mpi;
    int64_t figures[TG_MPI_FIGURE_COUNT];
};

/* The fields are private to this module. */
struct tg_mpi_reader {
    struct tg_mpi_time *result;
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    int rank;
    struct tg_wait_pieces waits;
    size_t next_wait;
    int64_t counted_until; /* how far the union of the calls and of the time left out reaches */

    /* A stretch is recorded time without a gap. The figures' span holds the stretches before this one. */
    int32_t window;
    struct tg_interval stretch;
    int64_t left_out;         /* the part of all stretches that was not the program's */
    int64_t span_at_finalize; /* TG_NONE unless the latest call is MPI_Finalize */
};

struct tg_mpi_reader tg_mpi_reader_begin(struct tg_mpi_time *result, const struct tg_arrivals *arrivals,
                                         const struct tg_selection *selection, int rank);

/* This is private to tg_mpi_reader_add. */
void tg_mpi_reader_examine(struct tg_mpi_reader *reader, const struct tg_item *item);

/* Takes every event of the rank, in the cursor's order. Most lie inside their window and say nothing new, so
 * that test is inline. */
static inline void tg_mpi_reader_add(struct tg_mpi_reader *reader, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (event->kind == TG_MPI_CALL || event->kind == TG_OVERHEAD || item->window > reader->window ||
        tg_event_end(event) > reader->stretch.end)
        tg_mpi_reader_examine(reader, item);
}

/* Completes the figures, and frees the reader. */
void tg_mpi_reader_finish(struct tg_mpi_reader *reader);

#endif
