/* Compares the ranks' time in one subject with that of their peers, period by period, and applies the noise
 * test. Somebody is always last, so only an excess that stands out from the noise is a delay. The test is the
 * same for every shape of delay: a period stands out alone, or as part of a run of periods. */
#ifndef TG_ANALYSIS_VERDICT_COMPARISON_H
#define TG_ANALYSIS_VERDICT_COMPARISON_H

#include "analysis/verdict/parameters.h"
#include "analysis/verdict/peers.h"

struct tg_compared_cell {
    int64_t time;
    int64_t excess; /* over a peer with nothing wrong; it may be negative */
    double work;    /* a typical peer's in that period, which is the period's weight */
    double noise;   /* one deviation */
    bool is_present, is_delayed;
};

struct tg_compared_rank {
    int64_t extra;        /* in its delayed cells */
    int64_t net;          /* its excess in all of its cells */
    double level;         /* its typical excess, as a share of the work */
    bool in_most_periods; /* it is delayed in most periods */
};

struct tg_comparison {
    const struct tg_activity_table *table;
    const struct tg_parameters *parameters;
    uint32_t subject;
    struct tg_compared_cell *cells;
    struct tg_compared_rank *ranks;
};

/* Reads the subject's times. It needs tg_comparison_free. */
struct tg_comparison tg_comparison_of(const struct tg_activity_table *table,
                                      const struct tg_parameters *parameters, uint32_t subject);
void tg_comparison_free(struct tg_comparison *comparison);

/* Fills in the rest for these ranks. */
void tg_compare_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers);

/* Gives every rank of the set the time of its typical member, so that whole stages can be compared. */
void tg_use_median_of_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers);

static inline struct tg_compared_cell *tg_compared(const struct tg_comparison *comparison, size_t period,
                                                   int rank)
{
    return &comparison->cells[tg_cell(&comparison->table->periods, period, rank)];
}

static inline size_t tg_period_count(const struct tg_comparison *comparison)
{
    return comparison->table->periods.labels.count;
}

#endif
