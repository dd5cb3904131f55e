/* Proposes markers: calls of one rank that may come once in each iteration of a loop. A marker is every call
 * of one kind, or every such call that follows a certain other.
 *
 * A program can make the same call several times in an iteration. If the sizes or the work between those
 * calls repeat after every few, then every few of them are a marker too.
 *
 *     calls     send send send send send send ...
 *     bytes     80   96   80   96   80   96
 *     markers   x    x    x    x    x    x
 *                    y         y         y
 *
 * loops.h decides which of them mark a loop. */
#ifndef TG_ANALYSIS_VERDICT_MARKERS_H
#define TG_ANALYSIS_VERDICT_MARKERS_H

#include "analysis/verdict/calls.h"

enum {
    TG_MIN_ITERATIONS = 4 /* fewer are not told from chance */
};

/* The indices of a marker's calls, ascending. */
struct tg_marker {
    uint32_t *items;
    size_t count, capacity;
    /* How many kinds of call take turns with it, itself included. It is 0 unless the marker is every call of
     * its kind. */
    int support;
};

/* Visits the most promising markers. A marker is valid only during its visit. */
void tg_for_each_marker(const struct tg_calls *calls,
                        void (*visit)(void *context, const struct tg_marker *marker), void *context);

/* Returns the work from the marker's call `index - 1` to its call `index`. */
double tg_work_before(const struct tg_calls *calls, const struct tg_marker *marker, size_t index);

/* Returns the usual time from one of the marker's calls to the next, or the usual work in that time. It is
 * moved neither by a burst of calls in the set-up nor by a few stalls. */
double tg_usual_time(const struct tg_calls *calls, const struct tg_marker *marker);
double tg_usual_work(const struct tg_calls *calls, const struct tg_marker *marker);

#endif
