/* What each communicating thread was doing at every instant of the recording. */
#ifndef TG_ANALYSIS_TIMELINE_H
#define TG_ANALYSIS_TIMELINE_H

#include "analysis/activity.h"
#include "analysis/waits.h"

/* Activities are ids of names, but for these. */
enum {
    TG_WAITING = TG_UNANNOTATED + 1,
    TG_BLAMELESS,     /* the tracer's own work, and MPI_Init */
    TG_BEFORE_WINDOW, /* in no timeline: by how much a rank was late into its window */
    TG_FIRST_NAMED_ACTIVITY,
};

struct tg_step_start {
    int64_t time, step;
};

struct tg_timeline {
    TG_ARRAY(struct tg_piece) pieces;
    TG_ARRAY(struct tg_step_start) steps;
    TG_ARRAY(int64_t) window_starts; /* of windows that follow a gap */
};

struct tg_timelines {
    struct tg_timeline *threads; /* as in the matching */
    size_t count;
    struct tg_names names;
};

/* Takes a zeroed struct, which needs tg_timelines_free even after a failure. */
bool tg_build_timelines(struct tg_timelines *timelines, const struct tg_trace *trace,
                        const struct tg_selection *selection, const struct tg_matching *matching,
                        const struct tg_waits *waits);

void tg_timelines_free(struct tg_timelines *timelines);

static inline const char *tg_activity_name(const struct tg_timelines *timelines, uint32_t activity)
{
    if (activity >= TG_FIRST_NAMED_ACTIVITY)
        return tg_names_get(&timelines->names, activity - TG_FIRST_NAMED_ACTIVITY);
    return activity == TG_BEFORE_WINDOW ? "(code before the window)" : TG_UNANNOTATED_NAME;
}

/* The index of the first piece that ends after this time. */
size_t tg_first_piece_after(const struct tg_timeline *timeline, int64_t time);

/* When the unbroken recording that holds this time began. */
int64_t tg_recording_start(const struct tg_timeline *timeline, int64_t time);

#endif
