/* Reads what a rank's events say of its compared time: how much of it went into garbage collections, and
 * between which two MPI calls it lies. A gap is the time from one MPI call of a thread to its next. */
#ifndef TG_ANALYSIS_VERDICT_WHY_GAPS_H
#define TG_ANALYSIS_VERDICT_WHY_GAPS_H

#include "analysis/verdict/explanation.h"
#include "analysis/verdict/why/compared_time.h"

/* The time in all gaps between the same two call sites. A site is three indices of `names`. */
struct tg_gap_sum {
    struct tg_site_names {
        uint32_t call, function, location;
    } after, before;
    double time[TG_SIDE_COUNT];
};

/* A zeroed struct is empty. */
struct tg_gap_sums {
    TG_ARRAY(struct tg_gap_sum) each;
    struct tg_map index;
    struct tg_names names;
    double compared[TG_SIDE_COUNT], collecting[TG_SIDE_COUNT]; /* These are of the ranks that were read. */
};

struct tg_gap_task {
    struct tg_gap_sums *sums;
    const struct tg_compared_time *time;
};

/* Adds one rank to the sums of several delays, in one reading. Returns false if the trace is damaged. */
bool tg_add_gaps(const struct tg_gap_task *tasks, size_t count, const struct tg_trace *trace,
                 const struct tg_selection *selection, int rank, const struct tg_frames *frames);

/* Sets `after` and `before`, if one gap holds most of the extra time. `compared` is that of all ranks. */
void tg_find_gap(struct tg_explanation *why, const struct tg_gap_sums *sums,
                 const double compared[TG_SIDE_COUNT]);

/* Returns the factor that takes a side's sums from the ranks that were read to all of them. */
static inline double tg_gap_scale(const struct tg_gap_sums *sums, enum tg_side side, double compared)
{
    return sums->compared[side] > 0 ? compared / sums->compared[side] : 0;
}

void tg_gap_sums_free(struct tg_gap_sums *sums);

#endif
