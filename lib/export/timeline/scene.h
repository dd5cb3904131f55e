/* A scene is what all timeline formats show of a rank: its events, and its ranges projected on the GPU. It
 * calls the format's `draw` function for each, parents first, with the fields below filled in:
 *
 *     lanes.h       the lane on which the event nests
 *     fields.h      its arguments
 *     lookahead.h   the ends of its arrows, and the projected ranges
 *
 * A format owns its scene, and only has to write that out in its own syntax. */
#ifndef TG_EXPORT_TIMELINE_SCENE_H
#define TG_EXPORT_TIMELINE_SCENE_H

#include "export/timeline/fields.h"
#include "export/timeline/lanes.h"
#include "export/timeline/lookahead.h"

enum tg_shape {
    TG_SHAPE_SLICE,
    TG_SHAPE_INSTANT,
    TG_SHAPE_SAMPLE, /* It is a counter's sample, and its fields are finite numbers. */
};

/* Every arrow that is drawn has both ends, and never arrives before it departs. */
struct tg_arrow_end {
    const char *name; /* It is NULL for an arrow from a launch to its work. */
    uint64_t id;      /* Ids count from 1, and each belongs to one arrow. */
    int64_t time;     /* It is the event's start, but an arrival may be later within the event. */
    bool departs;
    bool is_first; /* This is the first of its launch's arrows. */
};

struct tg_scene {
    const struct tg_export *export;
    int rank;
    struct tg_lanes lanes;
    struct tg_frames frames;

    /* These describe the event to draw. */
    const struct tg_item *item;
    enum tg_shape shape;
    size_t lane;
    struct tg_fields fields;
    TG_ARRAY(struct tg_arrow_end) arrows;

    /* The rest is private to scene.c. */
    bool (*draw)(void *context);
    void *context;
    struct tg_lookahead lookahead;
    uint32_t cuda_events;
    uint64_t last_arrow, arrows_before_work;
    bool flows_are_known;
    struct tg_map flow_ids; /* It has the ids of the flow arrows of which one end is drawn. */
};

/* Set `ranks_apart` for a file of one rank, which has no arrows to other ranks. */
void tg_scene_begin(struct tg_scene *scene, const struct tg_export *export, bool ranks_apart);

/* Calls `draw` for each event of the rank, until it fails. The lanes and the frames last until the next rank.
 * Ranks must come in order. */
bool tg_scene_draw_rank(struct tg_scene *scene, int rank, bool (*draw)(void *context), void *context);

/* Returns a title such as "rank 3 (node7)", which lives in `storage`. */
const char *tg_scene_rank_title(const struct tg_scene *scene, int rank, struct tg_bytes *storage);

void tg_scene_free(struct tg_scene *scene);

/* Tells the user of the lookahead's `backward` count, once all is drawn. */
void tg_report_backward_arrows(int64_t count);

#endif
