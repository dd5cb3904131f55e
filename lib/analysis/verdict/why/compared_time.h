/* The time in which one rank is compared for one delay: its segments in the delay's subject and periods. */
#ifndef TG_ANALYSIS_VERDICT_WHY_COMPARED_TIME_H
#define TG_ANALYSIS_VERDICT_WHY_COMPARED_TIME_H

#include "analysis/call_tree.h"
#include "analysis/verdict/table.h"

/* Time counts `weight` times on its side, so that many peers together weigh as much as a late rank. */
struct tg_compared_piece {
    int64_t begin, end;
    double weight;
    enum tg_side side;
};

/* The pieces of one thread or stream, in the order of time. */
struct tg_compared_track {
    struct tg_track track;
    TG_ARRAY(struct tg_compared_piece) pieces;
    int64_t length;
};

struct tg_compared_time {
    struct tg_compared_track *items;
    size_t count, capacity;
};

/* Lists the rank's tracks that have such time in the graph's own section. `weights` are by cell, and negative
 * for peers. */
struct tg_compared_time tg_find_compared_time(const struct tg_job_graph *graph,
                                              const struct tg_periods *periods, int rank, uint32_t subject,
                                              const double *weights);
void tg_compared_time_free(struct tg_compared_time *time);

/* Returns the piece that holds this instant, or NULL. */
const struct tg_compared_piece *tg_piece_at(const struct tg_compared_track *track, int64_t time);

/* How much of an interval is compared on each side: the plain length, and the weighted one. */
struct tg_overlap {
    double length[TG_SIDE_COUNT], weighted[TG_SIDE_COUNT];
};

struct tg_overlap tg_overlap_with(const struct tg_compared_track *track, int64_t begin, int64_t end);

#endif
