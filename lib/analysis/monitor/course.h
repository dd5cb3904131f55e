/* The recent course of a running job, from its ranks' step summaries, in memory of a fixed size.
 *
 * A period is a step or a timed summary, and is complete once all ranks have sent it. Steps may be far
 * shorter than the system's hiccups, so ranks are compared in blocks of periods, which last a quarter of a
 * second or more. All times are Unix times. */
#ifndef TG_ANALYSIS_MONITOR_COURSE_H
#define TG_ANALYSIS_MONITOR_COURSE_H

#include "core/batch.h"
#include "core/text.h"

enum {
    TG_LATEST_BLOCKS = 12,   /* A slowdown lasts if it is in most of these. */
    TG_SHOWN_BLOCKS = 8,     /* So many are most of them, and make a window. */
    TG_COMPARED_BLOCKS = 24, /* So many of the latest blocks have their ranks' cells. */
    TG_KEPT_BLOCKS = 128,
};

/* One rank's share of a period or a block, in nanoseconds. Its length is 0 if the rank sent none. */
struct tg_course_cell {
    float length, work;
};

struct tg_course_period {
    int64_t number, start;
    int64_t progress; /* It is 1 for a step, and otherwise counts all ranks' operations. */
    bool has_chore;   /* A rank spent much of it in a chore (routines.h). */

    /* These are known once it is complete. */
    bool is_left_out; /* It is in no block, for the sake of a chore. */
    int busiest;
    float length, longest;     /* They are those of the median rank, and of the slowest. */
    float low_work, high_work; /* They are the two in the middle, which differ for an even number of ranks. */
    float most_work;
};

struct tg_course_block {
    struct tg_interval periods;
    int64_t start, progress;
    double length;
};

struct tg_course {
    int world_size;
    bool has_steps;
    bool is_blind;       /* Ranks wait for NCCL, which their summaries do not show. */
    int64_t first, next; /* These are the numbers of the first period, and of the next to be complete. */
    int64_t block_count;

    /* The rest is private. */
    struct tg_course_rank {
        int64_t next;
        bool is_awaited;
    } * ranks;
    int64_t newest, all_sent_until, chores, periods_seen;
    bool follows_chore;
    size_t capacity;
    struct tg_course_period *periods;
    struct tg_course_cell *cells, *block_cells;
    struct tg_course_block blocks[TG_KEPT_BLOCKS];
    float *scratch;
};

/* `recorded` lists the ranks that will send summaries (core/text.h). */
void tg_course_open(struct tg_course *course, int world_size, const char *recorded);
void tg_course_free(struct tg_course *course);

/* Adds a batch's summaries, whose starts become Unix times by adding `to_wall`. The course starts again at
 * the job's first step, and then this returns true. */
bool tg_course_add(struct tg_course *course, int rank, const struct tg_batch *batch, int64_t to_wall);

/* Completes the next period and returns it, or returns NULL if some rank has yet to send it. */
const struct tg_course_period *tg_course_advance(struct tg_course *course);

/* Returns a complete period, or NULL if it was never sent or has been forgotten. */
const struct tg_course_period *tg_course_period(const struct tg_course *course, int64_t number);

static inline const struct tg_course_cell *tg_cells_of_period(const struct tg_course *course, int64_t number)
{
    return course->cells + (size_t)number % course->capacity * (size_t)course->world_size;
}

/* Blocks count from 0. That with the index `block_count` is being filled. */
static inline const struct tg_course_block *tg_course_block(const struct tg_course *course, int64_t index)
{
    return &course->blocks[index % TG_KEPT_BLOCKS];
}

static inline struct tg_course_cell *tg_cells_of_block(const struct tg_course *course, int64_t index)
{
    return course->block_cells + (size_t)index % (TG_COMPARED_BLOCKS + 1) * (size_t)course->world_size;
}

/* A pace is the time for one step or, without steps, for one operation. */
static inline double tg_pace_of(const struct tg_course_block *block)
{
    return block->length / (double)block->progress;
}

#endif
