/* Finds stalls in a job's course: one or a few beats that take far longer than those around them. A beat is a
 * step or, without steps, the timed summaries up to the next that has an operation. */
#ifndef TG_ANALYSIS_MONITOR_STALLS_H
#define TG_ANALYSIS_MONITOR_STALLS_H

#include "analysis/monitor/course.h"

struct tg_stall_seen {
    struct tg_interval periods;
    int64_t start;
    double extra, usual; /* These are its time beyond the usual beats, and the length of one of those. */
    int rank;            /* This rank worked while the others waited. It is TG_NONE if none did. */
    double lead;
};

/* A zeroed struct has seen nothing. */
struct tg_stalls {
    double beats[64]; /* This ring has the latest lengths. */
    int64_t beat_count;
    double longest;
    struct tg_stall_seen beat, open; /* The first is the present beat, with its length as `extra`. */
    int long_beats, beats_since;
};

/* Takes the next complete period. Returns true if that shows a stall to be over, and then fills `stall`. */
bool tg_stalls_follow(struct tg_stalls *stalls, const struct tg_course_period *period,
                      struct tg_stall_seen *stall);

/* Returns the length below which this share of the latest beats lie, or 0 until there are enough. */
double tg_beat_quantile(const struct tg_stalls *stalls, double share);

#endif
