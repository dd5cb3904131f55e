/* A program that writes one table of a trace to standard output for tracegather/_reading.py. It is a program
 * of its own because the Python process may already have loaded another HDF5 library. The output is:
 *
 *   rows | struct arg_row... | struct place_row... | stacks | strings, each ending in a zero byte | 4 counts
 *
 * The counts are those of the rows, the arguments, the places and the stacks' words. They come last so that
 * rows can be written as they are read. A stack is a series of 32-bit words: its depth, the place that stands
 * for it, and its places from the outermost. Rows refer to stacks by numbers from 1, and 0 is none. */
#ifndef TG_PYTHON_COLUMNS_H
#define TG_PYTHON_COLUMNS_H

#include "store/samples.h"

struct arg_row {
    int64_t event, value;
    uint32_t key, type;
};

struct place_row {
    int64_t offset;
    uint32_t function, file, line, module, build_id, owner;
};

struct tg_columns {
    const struct tg_trace *trace;
    int rank;
    int64_t kinds; /* a bit for each kind of event that is wanted */
    bool wants_args, wants_stacks;
    int64_t row_count;
    TG_ARRAY(struct arg_row) args;
    TG_ARRAY(struct place_row) places;
    TG_ARRAY(uint32_t) stacks;
    uint32_t stack_count;
    struct tg_names strings;
    struct tg_map members_of_id; /* It has the string that lists each communicator's members. */

    /* These are about the current rank. The maps have numbers from 1. */
    struct tg_frames frames;
    struct tg_map stack_of_frame, place_of_id;
};

uint32_t tg_columns_string(struct tg_columns *columns, const struct tg_batch *batch, int64_t id);

/* Returns the number of the frame's stack. */
uint32_t tg_columns_stack(struct tg_columns *columns, uint32_t frame);

bool tg_columns_write_row(struct tg_columns *columns, const void *row, size_t size);

/* Call this before each rank's rows. It returns false for a damaged trace. */
bool tg_columns_begin_rank(struct tg_columns *columns, int rank);

/* Writes all that follows the rows. */
bool tg_columns_finish(const struct tg_columns *columns);

#endif
