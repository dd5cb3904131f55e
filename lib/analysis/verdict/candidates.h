/* Detection: a pure function of the table. A candidate is extra time that has passed the noise test, on the
 * ranks and in the periods that belong together. Whether it slows the job is for the replay to say. */
#ifndef TG_ANALYSIS_VERDICT_CANDIDATES_H
#define TG_ANALYSIS_VERDICT_CANDIDATES_H

#include "analysis/verdict/comparison.h"

enum tg_scope {
    TG_SCOPE_RANKS,
    TG_SCOPE_NODE,   /* the ranks of one host */
    TG_SCOPE_STAGE,  /* every rank of a pipeline stage */
    TG_SCOPE_MOVING, /* one of the ranks, and not always the same */
    TG_SCOPE_GRADED, /* the load rises from rank to rank */
};

enum {
    TG_MIN_RECURRENCES = 3,   /* a delay in fewer periods is a one-off */
    TG_MIN_TREND_PERIODS = 6, /* periods that can show a trend, or bear out weak evidence */
};

/* Time that a cure takes off a subject in one cell. It is negative where the cure adds work. */
struct tg_time_removed {
    uint32_t cell, subject;
    int64_t time;
    int64_t excess; /* the whole delay that the time is taken from, or 0 */
};

struct tg_change {
    struct tg_time_removed *items;
    size_t count, capacity;
    bool is_uniform; /* it shortens all of a cell alike, and not first what kept others waiting */
};

/* Two ranks whose messages are slow. */
struct tg_link {
    int from, to;
};

#define TG_NO_LINK ((struct tg_link){TG_NONE, TG_NONE})

struct tg_candidate {
    uint32_t subject;
    enum tg_scope scope;
    size_t group;
    struct tg_ranks ranks;
    struct tg_link link;
    struct tg_change extra;             /* the extra time itself, by cell */
    struct tg_change removed, balanced; /* the two cures */
    int64_t total;                      /* of `extra` */
    int64_t worst_total;                /* the same for the worst rank of each period */
    double beyond_noise;                /* the share of that which the noise cannot explain */
    bool in_most_periods;               /* through most of the run */
    bool recurs;                        /* it is in several periods, or in both of two */
    bool is_sustained;                  /* it lasts, or is in most of a long row of periods */
    bool is_far_slower;    /* it adds most of what the peers take, which no difference between cores does */
    bool is_charged;       /* the blame charges it with a real share of its time */
    bool is_jitter;        /* it is all that the ranks differ by, though none of it stands out */
    bool is_rebalanced;    /* a master gave these ranks fewer tasks because of it */
    bool peers_are_faster; /* peers have the activity too, and less of it over the whole run */
    bool is_discarded;     /* another candidate tells the same */
};

struct tg_candidates {
    struct tg_candidate *items;
    size_t count, capacity;
};

void tg_candidate_free(struct tg_candidate *candidate);

/* Whether a finding of this scope makes the verdict "straggler". The other scopes make it "imbalance". */
static inline bool tg_is_straggler_scope(enum tg_scope scope)
{
    return scope == TG_SCOPE_RANKS || scope == TG_SCOPE_NODE;
}

/* A diffuse delay is spread over the ranks, so that no particular rank is to blame. */
static inline bool tg_is_diffuse(enum tg_scope scope)
{
    return scope == TG_SCOPE_MOVING || scope == TG_SCOPE_GRADED;
}

#endif
