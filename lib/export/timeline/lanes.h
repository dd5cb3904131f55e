/* Viewers need the slices of a track to nest. So each track of a rank is shown as one or more lanes, and a
 * slice that would cross another goes to the next lane. A scene (scene.h) owns the lanes of the rank that it
 * draws. */
#ifndef TG_EXPORT_TIMELINE_LANES_H
#define TG_EXPORT_TIMELINE_LANES_H

#include "store/cursor.h"

/* Steps, start/end ranges, synchronisations and sums of garbage collections do not nest with other slices, so
 * they have lanes of their own. */
enum tg_lane_use {
    TG_LANE_STEPS,
    TG_LANE_MAIN,
    TG_LANE_SPANS,
    TG_LANE_SYNCS,
    TG_LANE_GARBAGE,
};

struct tg_lane {
    struct tg_track track;               /* Its name is an id in the lanes' `names`. */
    const struct tg_batch_row *named_by; /* The batch from which the name was last taken. */
    enum tg_lane_use use;
    int depth;                        /* It counts the lanes of this track and use, from 0. */
    struct tg_further_lanes *further; /* Only a lane of depth 0 has them, and only if it needs them. */
    TG_ARRAY(int64_t) open_ends;
};

/* A zeroed struct is empty. */
struct tg_lanes {
    TG_ARRAY(struct tg_lane) all;
    struct tg_map first_plus_one;
    struct tg_names names;
};

/* Returns the event's lane, as an index in `all`. Events must come in the cursor's order. */
size_t tg_lanes_assign(struct tg_lanes *lanes, const struct tg_item *item);

/* Returns the main lane of a thread, which need not have any event. A name from its events is kept. */
size_t tg_lanes_of_thread(struct tg_lanes *lanes, const struct tg_track *track, const char *name);

/* Returns the lane's title, which lives in `storage`. */
const char *tg_lane_title(const struct tg_lanes *lanes, const struct tg_lane *lane, struct tg_bytes *storage);

/* Returns the lanes' indices in the order in which to show them: by process, with threads before streams. The
 * caller frees the array. */
size_t *tg_lanes_order(const struct tg_lanes *lanes);

void tg_lanes_free(struct tg_lanes *lanes);

#endif
