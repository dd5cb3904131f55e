/* What --capture monitor keeps of every step. A step summary is a series of rows of the batch table
 * `summaries`, and describes the thread that takes the rank's steps:
 *
 *     length   work ...   communication ...   tracer     these three kinds add up to the length
 *              and what else is known of that time
 *
 * All its rows have its step and its start, and a row whose value would be 0 is left out. A rank without
 * steps gets timed summaries, which have no step and lie on a grid of the time of day. */
#ifndef TG_CORE_SUMMARIES_H
#define TG_CORE_SUMMARIES_H

#include <stdint.h>

#define TG_TIMED_SUMMARY_LENGTH INT64_C(100000000)

/* A row of `drops` with this reason has cost a window its events, and the summaries nothing. */
#define TG_WINDOW_LEFT_THE_RING "a window had left the ring, and counts as one event"

/* The numbers are stored in traces. A reader passes over a kind that it does not know. */
enum tg_summary_kind {
    TG_SUMMARY_LENGTH, /* It begins each summary. */
    TG_SUMMARY_WORK,   /* The time in the phase or range `name`, which is empty for unannotated code. */
    TG_SUMMARY_COMMUNICATION, /* The waits and transfers of the communicator `subject`, or of TG_NONE. */
    TG_SUMMARY_TRACER,

    TG_SUMMARY_OPERATIONS,     /* It counts the operations that the thread has posted. */
    TG_SUMMARY_GPU_OPERATIONS, /* So many of them were NCCL's, whose waits the thread does not see. */
    TG_SUMMARY_RUNNING,        /* These three are the thread's times (samples.h), spread evenly. */
    TG_SUMMARY_RUNNABLE,
    TG_SUMMARY_BLOCKED,
    TG_SUMMARY_COLLECTING, /* The time in Python's garbage collections. */

    /* These end a batch, and belong to none of its summaries. They count its messages to or from the rank
     * `subject`, and their start is that of the first. */
    TG_SUMMARY_SENT,
    TG_SUMMARY_RECEIVED,
    TG_SUMMARY_KIND_COUNT,
};

struct tg_summary_row {
    int64_t step, start;
    int64_t value;
    uint32_t name;   /* It is the index of a string. */
    int32_t subject; /* It is the index of a communicator, a rank, or TG_NONE. */
    uint8_t kind;
};

/* Returns a timed summary's place on the grid, from its start as a time of day. */
static inline int64_t tg_timed_summary_number(int64_t unix_time)
{
    return (unix_time + TG_TIMED_SUMMARY_LENGTH / 2) / TG_TIMED_SUMMARY_LENGTH;
}

#endif
