/* Compares each rank's time in one subject (table.h) with that of its peers, period by period, and applies
 * the noise test.
 *
 * A rank's excess is its time less that of a healthy peer. Some rank is always last, so an excess is a delay
 * only if it stands out from the noise: in one period alone, or added up over consecutive periods. The test
 * is the same for every shape of delay. The noise and the ranks' usual excess are those of the main loop.
 *
 * A comparison owns its two arrays, and borrows the table and the parameters. */
#ifndef TG_ANALYSIS_VERDICT_COMPARISON_H
#define TG_ANALYSIS_VERDICT_COMPARISON_H

#include "analysis/verdict/parameters.h"
#include "analysis/verdict/peers.h"

struct tg_compared_cell {
    int64_t time;
    int64_t excess; /* `time` less that of a healthy peer; it may be negative */
    double work;    /* all work of the median peer in this period; it is the period's weight */
    double noise;   /* one standard deviation of the excess */
    bool is_present, is_delayed;
};

struct tg_compared_rank {
    int64_t extra;        /* the sum of its excess in its delayed cells */
    int64_t net;          /* the sum of its excess in all cells */
    double level;         /* its median excess, as a share of a period's work */
    bool in_most_periods; /* it is delayed in most periods */
};

struct tg_comparison {
    const struct tg_activity_table *table;
    const struct tg_parameters *parameters;
    uint32_t subject;
    enum tg_run_part part; /* the part of the run to which `ranks` refers */
    struct tg_compared_cell *cells;
    struct tg_compared_rank *ranks;
};

/* Copies the subject's times from the table. The result needs tg_comparison_free. */
struct tg_comparison tg_comparison_of(const struct tg_activity_table *table,
                                      const struct tg_parameters *parameters, uint32_t subject);
void tg_comparison_free(struct tg_comparison *comparison);

/* Fills in the excess, the noise and the test's result for one set of peers. */
void tg_compare_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers);

/* Returns a copy of a filled comparison that has only the cells in one part of the run (rounds.h), so that no
 * candidate spans two parts. The result needs tg_comparison_free. */
struct tg_comparison tg_comparison_in(const struct tg_comparison *whole, enum tg_run_part part);

/* Gives every rank of the set the set's median time, so that whole pipeline stages can be compared. */
void tg_use_median_of_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers);

static inline struct tg_compared_cell *tg_compared(const struct tg_comparison *comparison, size_t period,
                                                   int rank)
{
    return &comparison->cells[tg_cell(&comparison->table->periods, period, rank)];
}

static inline size_t tg_period_count(const struct tg_comparison *comparison)
{
    return comparison->table->periods.numbers.count;
}

#endif
