/* Detection: a pure function of the table. A candidate is extra time that has passed the noise test, on the
 * ranks and in the periods that belong together. Whether it slows the job is for the replay to say. */
#ifndef TG_ANALYSIS_VERDICT_CANDIDATES_H
#define TG_ANALYSIS_VERDICT_CANDIDATES_H

#include "analysis/verdict/comparison.h"

enum tg_scope {
    TG_SCOPE_RANKS,
    TG_SCOPE_HOST,   /* the ranks of one host */
    TG_SCOPE_STAGE,  /* every rank of a pipeline stage */
    TG_SCOPE_MOVING, /* one of the ranks, and not always the same */
    TG_SCOPE_GRADED, /* the load rises from rank to rank */
};

enum {
    TG_MIN_RECURRENCES = 3, /* a delay in fewer periods is a one-off */
    TG_MIN_LONG_ROW = 6,    /* periods that can show a trend, or bear out weak evidence */
};

/* Time that a cure takes off a subject in one cell. It is negative where the cure adds work. */
struct tg_relief {
    uint32_t cell, subject;
    int64_t time;
    int64_t excess; /* the whole delay that the time is taken from, or 0 */
};

struct tg_cure {
    struct tg_relief *items;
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
    struct tg_cure extra;             /* the extra time itself, by cell */
    struct tg_cure removed, balanced; /* the two cures */
    int64_t total;                    /* of `extra` */
    int64_t worst_total;              /* the same for the worst rank of each period */
    double beyond_noise;              /* the share of that which the noise cannot explain */
    bool lasts;                       /* through most of the run */
    bool recurs;                      /* it is in several periods, or in both of two */
    bool is_unbroken;                 /* it lasts, or is in most of a long row of periods */
    bool is_stark;     /* it adds most of what the peers take, which no difference between cores does */
    bool is_charged;   /* the blame charges it with a real share of its time */
    bool is_jitter;    /* it is all that the ranks differ by, though none of it stands out */
    bool is_dealt;     /* a master gave these ranks fewer tasks because of it */
    bool is_shared;    /* peers have the activity too, and less of it over the whole run */
    bool is_discarded; /* another candidate tells the same */
};

struct tg_candidates {
    struct tg_candidate *items;
    size_t count, capacity;
};

void tg_find_candidates(struct tg_candidates *candidates, const struct tg_activity_table *table,
                        const struct tg_peers *peers, const struct tg_parameters *parameters);
void tg_candidate_free(struct tg_candidate *candidate);

/* Whether no particular rank is to blame. */
static inline bool tg_is_pooled(const struct tg_candidate *candidate)
{
    return candidate->scope == TG_SCOPE_MOVING || candidate->scope == TG_SCOPE_GRADED;
}

#endif
