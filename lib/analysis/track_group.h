/* Infers, for time_pairing.c, which ranks take part in the collectives of one track.
 *
 * A collective is running on all members at the instant when the last one arrives. So the members are the
 * ranks that are in the same kind of operation whenever the track is. Two groups that run in lockstep pass
 * that test together. They are told apart by their ends, which follow the last arrival in their own group and
 * not in the other. */
#ifndef TG_ANALYSIS_TRACK_GROUP_H
#define TG_ANALYSIS_TRACK_GROUP_H

#include "analysis/matches.h"

/* An endpoint whose communicator is unknown. */
struct tg_timed_endpoint {
    uint64_t track; /* The key of the track that completed it. */
    uint32_t endpoint;
    uint32_t operation; /* Its index among the operations of its event. */
    int32_t window;
    bool on_host;
};

/* A visit is the time that a rank spends in one operation, from its post to its completion. */
struct tg_visit {
    int64_t start, end;
    const struct tg_timed_endpoint *timed;
    const struct tg_endpoint *endpoint;
};

/* Visits of one rank and one kind of operation, sorted by their ends. */
struct tg_visits {
    struct tg_visit *items;
    size_t count, capacity;
};

/* Another rank, which may be a member of the track's group. */
struct tg_partner {
    const struct tg_visits *visits;
    int64_t shift;    /* Its GPU's times are ahead of the track's by this much. */
    int64_t slack;    /* The clocks may still disagree by this much. */
    size_t overlaps;  /* How many of its visits overlap the track's. It is 0 if too few do for a member. */
    size_t conflicts; /* How often it ran its operation at another time, and did not merely lose an event. */
    double scatter;   /* How much the distance between its ends and the track's varies. */
                      /* The track's first visit that it has no counterpart for, or NULL. */
    const struct tg_visit *first_missed;
};

struct tg_partners {
    struct tg_partner *items;
    size_t count, capacity;
};

/* Returns the partner's unpaired visit that overlaps this one and ends nearest to it, or NULL. */
const struct tg_visit *tg_counterpart(const struct tg_partner *partner, const struct tg_visit *visit);

/* `partners` comes with all other ranks that have the track's kind of operation. This removes those that are
 * not in the track's group. */
void tg_keep_track_group(struct tg_partners *partners, const struct tg_visits *track, size_t selected_ranks);

#endif
