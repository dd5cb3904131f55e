/* Sums up collectives by kind, size and number of members, and works out the bandwidth that they reached. The
 * caller frees what these functions return. */
#ifndef TG_ANALYSIS_SUMMARY_COLLECTIVES_H
#define TG_ANALYSIS_SUMMARY_COLLECTIVES_H

#include "analysis/matching.h"
#include "analysis/summary/tally.h"

struct tg_collective_row {
    enum tg_operation_kind kind;
    int64_t bytes, members;        /* 0 if unknown */
    struct tg_durations durations; /* of each endpoint, from post to completion */
    int64_t matched;               /* how many of those endpoints were matched */
    int64_t transfer;              /* the part of the total that was not waiting, as far as is known */
};

/* The rows are sorted by total time, the largest first. */
struct tg_collective_rows {
    struct tg_collective_row *items;
    size_t count, capacity;
};

/* Returns an array with each match's transfer time: its duration without the waiting for late members. */
int64_t *tg_transfer_times(const struct tg_matching *matching);

/* Returns the TG_TOP_ROWS largest rows for the matching's endpoints from `first` up to `end`. */
struct tg_collective_rows tg_top_collectives(const struct tg_matching *matching, const int64_t *transfers,
                                             size_t first, size_t end);

/* Returns the bus bandwidth in bytes a second, as nccl-tests defines it, or TG_NONE if it is not known. */
int64_t tg_bus_bandwidth(const struct tg_collective_row *row);

#endif
