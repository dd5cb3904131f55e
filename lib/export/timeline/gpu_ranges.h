/* Projects one rank's host ranges on its streams. For each range and stream, the projection is a slice from
 * the first to the last GPU work that was launched inside the range. lookahead.c fills the struct, and
 * scene.c then takes the projections from it.
 *
 *     thread   [ forward ............... ]
 *                [ launch ]   [ launch ]
 *     stream          [ forward ................... ]
 *                     [ kernel ]         [ kernel   ] */
#ifndef TG_EXPORT_TIMELINE_GPU_RANGES_H
#define TG_EXPORT_TIMELINE_GPU_RANGES_H

#include "store/cursor.h"

/* A zeroed struct is empty. */
struct tg_gpu_ranges {
    struct tg_batch tables; /* It holds the projections' names and streams, and no events. */
    TG_ARRAY(struct tg_projection) projections;
    size_t next;
    struct tg_event current;
    int64_t given_up; /* These ranges were no longer projected, because too many later ones were open. */

    /* tg_gpu_ranges_sort frees the rest. */
    TG_ARRAY(struct tg_range_thread) threads;
    struct tg_map thread_of_track;
    TG_ARRAY(struct tg_host_range) ranges;
    TG_ARRAY(struct tg_range_link) links;
};

/* Ranges and calls must come in the cursor's order. */
void tg_gpu_ranges_enter(struct tg_gpu_ranges *ranges, const struct tg_item *range);

/* Returns a number for the set of ranges that are open at this call. */
uint32_t tg_gpu_ranges_around(struct tg_gpu_ranges *ranges, const struct tg_item *call);

/* Returns a number for the work's stream. */
uint32_t tg_gpu_ranges_stream(struct tg_gpu_ranges *ranges, const struct tg_item *work);

/* Extends to this work the projections of the ranges `around` its launch. */
void tg_gpu_ranges_add_work(struct tg_gpu_ranges *ranges, uint32_t around, uint32_t stream,
                            struct tg_interval work);

/* Call this once all work is added. */
void tg_gpu_ranges_sort(struct tg_gpu_ranges *ranges);

/* Gives the next projection, if it belongs before this event. The item lasts until the next call. */
bool tg_gpu_ranges_next(struct tg_gpu_ranges *ranges, const struct tg_event *before, struct tg_item *item);

void tg_gpu_ranges_free(struct tg_gpu_ranges *ranges);

#endif
