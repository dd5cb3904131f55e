/* Reads ahead for what a viewer's format must know of an event before the rest has streamed by: which arrows
 * have both ends and point forwards, and where ranges lie on the GPU. */
#ifndef TG_EXPORT_TIMELINE_SURVEY_H
#define TG_EXPORT_TIMELINE_SURVEY_H

#include "export/export.h"
#include "export/timeline/gpu_ranges.h"

/* CUDA calls and GPU work are numbered together from 1, in the cursor's order. */
struct tg_rank_survey {
    bool done;
    /* By number less one. For a call, one work that its arrows reach; for work, another of the same call, or
     * itself if it is the last. 0 without an arrow. */
    TG_ARRAY(uint32_t) links;
    struct tg_map late_work; /* by number: when the arrow arrives, if that is after the work's start */
    struct tg_gpu_ranges ranges;
};

struct tg_timeline_survey {
    const struct tg_export *export;
    bool ranks_apart;             /* it is of one rank, and no arrow may join two */
    struct tg_rank_survey *ranks; /* only one if they are apart */
    int64_t backward;             /* arrows that end before they start, which viewers cannot draw */

    /* Arrows given by flow arguments, by their values. Those that can be drawn are in neither of the first
     * two.
     */
    struct tg_map lone_departures, lone_arrivals, late_arrivals;
};

static inline struct tg_rank_survey *tg_survey_of(const struct tg_timeline_survey *survey, int rank)
{
    return &survey->ranks[survey->ranks_apart ? 0 : rank];
}

/* Whether a launch's arrow can reach such an event. Kineto draws them to synchronisations too. */
static inline bool tg_is_launched(const struct tg_timeline_survey *survey, enum tg_event_kind kind)
{
    return tg_is_gpu_work(kind) || (kind == TG_GPU_SYNC && survey->export->trace->imported);
}

/* Does nothing for a rank that it has read before. False, with a message, for a damaged trace. */
bool tg_survey_rank(struct tg_timeline_survey *survey, int rank);

void tg_rank_survey_free(struct tg_rank_survey *rank);
void tg_survey_free(struct tg_timeline_survey *survey);

#endif
