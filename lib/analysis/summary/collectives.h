/* Collectives by operation, size and number of members, with the bandwidth that they reached. */
#ifndef TG_ANALYSIS_SUMMARY_COLLECTIVES_H
#define TG_ANALYSIS_SUMMARY_COLLECTIVES_H

#include "analysis/matching.h"
#include "analysis/summary/tally.h"

struct tg_collective_row {
    enum tg_operation_kind kind;
    int64_t bytes, members;        /* 0 if unknown */
    struct tg_durations durations; /* of each side, from post to completion */
    int64_t matched;               /* sides */
    int64_t transfer;              /* the part of the total that was not waiting, as far as is known */
};

/* The largest total first. */
struct tg_collective_rows {
    struct tg_collective_row *items;
    size_t count, capacity;
};

/* Allocates the transfer time of each match. */
int64_t *tg_transfer_times(const struct tg_matching *matching);

/* At most TG_TOP_ROWS, for the sides from `first` up to `end`. */
struct tg_collective_rows tg_top_collectives(const struct tg_matching *matching, const int64_t *transfers,
                                             size_t first, size_t end);

/* Bytes a second, as nccl-tests defines it, or TG_NONE if it is not known. */
int64_t tg_bus_bandwidth(const struct tg_collective_row *row);

#endif
