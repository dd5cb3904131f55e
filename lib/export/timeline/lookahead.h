/* Reads a rank's events once before they are drawn, for what a timeline must know about later events: which
 * arrows have both ends and point forwards, and where the host's ranges lie on the GPU. A scene (scene.h)
 * owns the result, and frees each rank's part once that rank is drawn. */
#ifndef TG_EXPORT_TIMELINE_LOOKAHEAD_H
#define TG_EXPORT_TIMELINE_LOOKAHEAD_H

#include "export/export.h"
#include "export/timeline/gpu_ranges.h"

/* A rank's CUDA calls and GPU work are numbered together from 1, in the cursor's order. The scene numbers
 * them in the same way, and makes the arrows' ids from those numbers. */
struct tg_rank_lookahead {
    bool done;
    /* Entry n - 1 belongs to number n, and is 0 if that has no arrow. The entries form a list of each call's
     * work: a call's entry is one of its works, and a work's entry is the next, or itself if it is the last.
     */
    TG_ARRAY(uint32_t) links;
    /* It maps a work's number to its arrow's arrival, if that is after the work's start. */
    struct tg_map late_work;
    struct tg_gpu_ranges ranges;
};

struct tg_lookahead {
    const struct tg_export *export;
    bool ranks_apart;                /* Only one rank is drawn, so no arrow may lead to another. */
    struct tg_rank_lookahead *ranks; /* It has a single entry if `ranks_apart` is set. */
    int64_t backward; /* It counts the arrows that end before they start, which viewers cannot draw. */

    /* These map the id of an arrow that flow arguments give to a time. The first two keep the ends that
     * cannot be drawn. The third has the arrivals that must be later than their event's start. */
    struct tg_map lone_departures, lone_arrivals, late_arrivals;
};

static inline struct tg_rank_lookahead *tg_lookahead_of(const struct tg_lookahead *lookahead, int rank)
{
    return &lookahead->ranks[lookahead->ranks_apart ? 0 : rank];
}

/* Says whether a launch's arrow can lead to such an event. Kineto draws arrows to synchronisations too. */
static inline bool tg_is_launched(const struct tg_lookahead *lookahead, enum tg_event_kind kind)
{
    return tg_is_gpu_work(kind) || (kind == TG_GPU_SYNC && lookahead->export->trace->imported);
}

/* Does nothing for a rank that it has read before. Returns false, with a message, for a damaged trace. */
bool tg_look_ahead(struct tg_lookahead *lookahead, int rank);

void tg_rank_lookahead_free(struct tg_rank_lookahead *rank);
void tg_lookahead_free(struct tg_lookahead *lookahead);

#endif
