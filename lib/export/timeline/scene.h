/* What the timeline formats show: a rank's events and its ranges on the GPU, parents first, each on a lane
 * where it nests, with its arguments and the ends of its arrows. The formats only spell this out. */
#ifndef TG_EXPORT_TIMELINE_SCENE_H
#define TG_EXPORT_TIMELINE_SCENE_H

#include "export/timeline/fields.h"
#include "export/timeline/lanes.h"
#include "export/timeline/survey.h"

enum tg_look {
    TG_LOOK_SLICE,
    TG_LOOK_INSTANT,
    TG_LOOK_SAMPLE, /* its fields are finite numbers */
};

/* Every arrow has both ends, and no time before its departure. */
struct tg_arrow_end {
    const char *name; /* NULL from a launch to its work */
    uint64_t id;      /* from 1, and never used again */
    int64_t time;     /* the event's start, or for an arrival perhaps later within it */
    bool departs;
    bool is_first; /* of a launch's arrows */
};

struct tg_scene {
    const struct tg_export *export;
    int rank;
    struct tg_lanes lanes;

    /* The event to draw. */
    const struct tg_item *item;
    enum tg_look look;
    size_t lane;
    struct tg_fields fields;
    TG_ARRAY(struct tg_arrow_end) arrows;

    /* For scene.c alone. */
    bool (*draw)(void *context);
    void *context;
    struct tg_timeline_survey survey;
    uint32_t cuda_events;
    uint64_t last_arrow, arrows_before_work;
    bool flows_surveyed;
    struct tg_map flow_ids; /* of those with one end drawn */
};

/* With `ranks_apart`, it serves the file of one rank, which has no arrows to others. */
void tg_scene_begin(struct tg_scene *scene, const struct tg_export *export, bool ranks_apart);

/* Calls `draw` for each event of the rank, until it fails. The lanes last until the next rank. Ranks must
 * come in order. */
bool tg_scene_draw_rank(struct tg_scene *scene, int rank, bool (*draw)(void *context), void *context);

/* Such as "rank 3 (host)". It lives in `storage`. */
const char *tg_scene_rank_title(const struct tg_scene *scene, int rank, struct tg_bytes *storage);

void tg_scene_free(struct tg_scene *scene);

/* Takes the survey's `backward`, once all is drawn. */
void tg_report_backward_arrows(int64_t count);

#endif
