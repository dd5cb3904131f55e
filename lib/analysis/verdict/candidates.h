/* A candidate is a delay that may slow the job: extra time in one subject (table.h) that stands out from the
 * noise, on the ranks and in the periods that belong together. detection.h finds candidates, and findings.h
 * replays the job to see which of them matter.
 *
 * A candidate owns its arrays, which tg_candidate_free releases. */
#ifndef TG_ANALYSIS_VERDICT_CANDIDATES_H
#define TG_ANALYSIS_VERDICT_CANDIDATES_H

#include "analysis/verdict/comparison.h"

/* Which ranks have a delay. */
enum tg_scope {
    TG_SCOPE_RANKS,
    TG_SCOPE_NODE,   /* the ranks of one node; users see this as "host" */
    TG_SCOPE_STAGE,  /* every rank of a pipeline stage */
    TG_SCOPE_MOVING, /* a different rank from time to time */
    TG_SCOPE_GRADED, /* the load rises from rank to rank */
};

/* The time that a what-if change removes from one subject in one cell. It is negative where work is added. */
struct tg_time_removed {
    uint32_t cell, subject;
    int64_t time;
    int64_t excess; /* the whole delay that `time` is taken from, or 0 */
};

/* A what-if change: an imagined fix, as the times that it would remove. */
struct tg_change {
    struct tg_time_removed *items;
    size_t count, capacity;
    bool is_uniform; /* it shortens a cell's segments alike, whichever of them kept others waiting */
};

/* Two ranks whose messages are slow. */
struct tg_link {
    int from, to;
};

#define TG_NO_LINK ((struct tg_link){TG_NONE, TG_NONE})

struct tg_candidate {
    uint32_t subject;
    enum tg_scope scope;
    enum tg_run_part part;
    size_t component; /* the index of its ranks' component (peers.h) */
    struct tg_ranks ranks;
    struct tg_link link;
    struct tg_change extra;             /* the extra time itself, by cell */
    struct tg_change removed, balanced; /* the changes that remove it, or share it among the peers */
    int64_t total;                      /* the sum of `extra` */
    int64_t worst_total;                /* that sum, over only the worst rank of each period */
    double beyond_noise;                /* the share of `worst_total` that noise cannot explain */
    bool in_most_periods;               /* it is in most periods of the run */
    bool recurs;                        /* it is in several periods, or in both of two */
    bool is_sustained;                  /* it is in most periods of the run, or of a long part of it */
    bool is_far_slower;                 /* the slowdown is larger than any between healthy cores */
    bool is_charged;                    /* other ranks wait a real share of its time, by blame.h */
    bool is_jitter;                     /* it is the sum of all small differences, none of which stands out */
    bool is_rebalanced;                 /* a master gave these ranks fewer tasks because of the delay */
    bool peers_are_faster;              /* the peers have the activity too, and spend less in it overall */
    bool is_discarded;                  /* it is a duplicate, or has proved to be no delay */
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
