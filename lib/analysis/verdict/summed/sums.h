/* What a table (../table.h) holds in addition when it is filled from step summaries. Those have only
 * durations, so this folder stands in for the graph:
 *
 *     partners.h    finds which ranks communicate, in place of ../../matching.h
 *     gather.h      compares the ranks' time in communication, step by step, and fills the table
 *     charge.h      charges the waiting to ranks and activities, in place of ../blame.h
 *     replay.h      replays what-ifs on the table, in place of ../../graph/replay.h
 *     mechanism.h   explains findings by the threads' times, in place of ../why/explain.h
 *     doubts.h      says where summaries are blind
 *
 * "Step" also stands for the interval of a timed summary here. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_SUMS_H
#define TG_ANALYSIS_VERDICT_SUMMED_SUMS_H

#include "core/array.h"

struct tg_summed_cell {
    int64_t tracer;
    int64_t transfer; /* the least time in communication of any rank of its component */
    int64_t waited;   /* the rest of its own time in communication */
    int64_t awaited;  /* the others' waiting in the steps in which this rank waited least */
    int64_t surplus; /* how much less the others worked, in the steps in which it worked more than the mean */
    int64_t asleep;  /* its communication through a library in which a waiting thread sleeps */
    int64_t running, runnable, blocked, collecting;
};

struct tg_sums {
    TG_ARRAY(struct tg_summed_cell) cells; /* as the table's */
    int64_t *operations;                   /* by rank */
    int64_t gpu_operations;
    uint32_t transfer; /* the activity of all transfers, which has usages but no rows */
    int64_t group;     /* a period holds up to this many steps */
    /* A step is compared only among all ranks of a component. These count single ranks' summaries. */
    int64_t kept, left_out;
    int64_t common_wait; /* the waiting that all ranks of a period have, because they are late in turn */
    bool has_partners;   /* a communicator or a message connects some ranks */
};

#endif
