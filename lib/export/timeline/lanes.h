/* Viewers need the slices of a track to nest. A rank's track is therefore shown as one or more lanes, and a
 * slice that would cross another goes to the next lane. */
#ifndef TG_EXPORT_TIMELINE_LANES_H
#define TG_EXPORT_TIMELINE_LANES_H

#include "store/cursor.h"

enum tg_lane_use {
    TG_LANE_STEPS,
    TG_LANE_MAIN,
    TG_LANE_SPANS,
    TG_LANE_SYNCS,
};

struct tg_lane {
    struct tg_track track; /* its name is an id in `names` */
    const struct tg_batch_row *named_by;
    enum tg_lane_use use;
    int depth; /* among the lanes of this track and use, from 0 */
    size_t next_plus_one;
    TG_ARRAY(int64_t) open_ends;
};

/* Zeroed, it is empty. */
struct tg_lanes {
    TG_ARRAY(struct tg_lane) all;
    struct tg_map first_plus_one;
    struct tg_names names;
};

/* Events must come in the cursor's order. Returns an index in `all`. */
size_t tg_lanes_place(struct tg_lanes *lanes, const struct tg_item *item);

/* The lane's title lives in `storage`. */
const char *tg_lane_title(const struct tg_lanes *lanes, const struct tg_lane *lane, struct tg_bytes *storage);

/* Allocates the lanes' indices in the order to show them: by process, threads before streams. */
size_t *tg_lanes_order(const struct tg_lanes *lanes);

void tg_lanes_free(struct tg_lanes *lanes);

#endif
