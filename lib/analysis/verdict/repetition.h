/* Tests whether a marker (markers.h) marks a loop: whether the calls from one of its calls to the next are
 * much the same each time. An inner loop may vary in length, and some iterations may do more than the others.
 */
#ifndef TG_ANALYSIS_VERDICT_REPETITION_H
#define TG_ANALYSIS_VERDICT_REPETITION_H

#include "analysis/verdict/markers.h"

/* How far a marker's count can be trusted, the best first. */
enum tg_marker_grade {
    TG_PLAIN_MARKER,   /* it is every call of its kind, and nearly all of them follow real work */
    TG_DERIVED_MARKER, /* it was picked from those by the call before, or by times */
    TG_BURSTY_MARKER,  /* many of its calls follow each other at once */
};

struct tg_repetition {
    struct tg_marker marker; /* without its calls from before and after the loop */
    enum tg_marker_grade grade;
    int64_t score;      /* the iterations that are like the others, less those that are not */
    size_t usual_calls; /* in an iteration */
};

struct tg_repetitions {
    struct tg_repetition *items;
    size_t count, capacity;
};

/* Appends the loops that the marker marks: as it is, and with each burst of its calls taken as one. The
 * caller frees each `marker.items`. */
void tg_find_repetitions(struct tg_repetitions *found, const struct tg_calls *calls,
                         const struct tg_marker *marker);

#endif
