/* Synchronisation constraints: what a job's own communication says about its clocks.
 *
 * A matched collective or message is one constraint, and the ranks in it are its participants. No participant
 * that waits can leave before the last one that it waits for has entered:
 *
 *   clock 0    entered [--------------] left
 *   clock 1            entered [-----] left
 *                              ^ nobody leaves before this instant
 *
 * Each time is read on its participant's own clock, so a constraint limits how far apart the clocks can be.
 * This module holds a set of constraints, and derives from the traits in core/model.h who waits for whom. */
#ifndef TG_ANALYSIS_CLOCKS_CONSTRAINTS_H
#define TG_ANALYSIS_CLOCKS_CONSTRAINTS_H

#include "core/array.h"
#include "core/model.h"

#define TG_AWAITED_BY_NOBODY INT64_MIN /* As `entered`: the entry is unknown, or nobody waits for it. */
#define TG_AWAITS_NOBODY INT64_MAX     /* As `left`: the exit is unknown, or follows nobody's entry. */

/* The times lie within a quarter of the range of int64_t, so that their differences cannot overflow. */
struct tg_participant {
    int64_t entered, left;
    uint32_t clock;
};

/* A struct that is zeroed but for its number of clocks is an empty set. It owns both arrays. */
struct tg_constraints {
    size_t clock_count;
    int64_t slack; /* A participant may seem to leave too soon by this much, because times are inexact. */
    TG_ARRAY(struct tg_participant) participants;
    TG_ARRAY(size_t) ends; /* Each constraint's participants end at this index. */
};

/* What one rank did in an operation, as far as it decides whether the rank waits. */
struct tg_participation {
    enum tg_operation_kind kind;
    enum tg_library library;
    int64_t bytes;
    bool is_root;
};

/* How sure it is that an operation made its ranks wait for each other. */
enum tg_wait_certainty {
    TG_WAIT_NEVER,
    TG_WAIT_GUARANTEED, /* It is a message, or a collective that synchronises. */
    TG_WAIT_ROOTED,     /* It moves data from or to a root. A rank whose share is empty may not wait. */
    TG_WAIT_UNEVEN,     /* Some ranks may have nothing for each other, and then do not wait. */
};

enum tg_wait_certainty tg_wait_certainty(const struct tg_participation *participation);

/* Adds a participant to the constraint that is being built, and keeps only the times that its participation
 * binds. */
void tg_constraints_add(struct tg_constraints *constraints, const struct tg_participation *participation,
                        struct tg_participant participant);

/* Makes one constraint of the participants added since the last call. A single participant is discarded. */
void tg_constraints_close(struct tg_constraints *constraints);

void tg_constraints_free(struct tg_constraints *constraints);

static inline const struct tg_participant *tg_constraint_begin(const struct tg_constraints *constraints,
                                                               size_t index)
{
    return constraints->participants.items + (index > 0 ? constraints->ends.items[index - 1] : 0);
}

static inline const struct tg_participant *tg_constraint_end(const struct tg_constraints *constraints,
                                                             size_t index)
{
    return constraints->participants.items + constraints->ends.items[index];
}

#endif
